#include <algorithm>

#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "sdk/tracing/subscripts.h"

namespace tenon {
namespace {

using internal::fail;
using internal::RefImpl;
using internal::subscripts_of;
using internal::Trace;
using internal::traced;

RefOptions normalised(RefOptions options, size_t rank) {
  for (int64_t& axis : options.growing) {
    axis = internal::translated([&] { return compiler::normalise_axis(axis, rank); }, "ValueError");
  }
  return options;
}

void require_untraced(const Ref& ref, const char* method, const char* instead) {
  if (Trace::find() || Trace::is_traced(ref)) {
    fail("TraceError", "{} works only outside a traced function, on a ref made there\n  use {}",
         method, instead);
  }
}

// As in NumPy, a value is converted within its kind, and from bool or integer upwards.
compiler::Value to_write(Trace& trace, const Ref& ref, const Array& value) {
  const abstract::DType dtype = ref.dtype(), given = Trace::type_of(value).dtype;
  const bool loses =
      dtype == abstract::boolean ? given != dtype : is_floating(given) && !is_floating(dtype);
  if (loses)
    compiler::fail("a ref of {} cannot take {}\n  convert it with astype", name(dtype),
                   name(given));
  return trace.value(value, dtype);
}

}  // namespace

internal::RefImpl::RefImpl(RefOptions given, const Tensor& initial)
    : options(normalised(std::move(given), initial.rank())),
      stored(initial),
      dtype(initial.dtype()),
      sizes(initial.shape().begin(), initial.shape().end()) {
  for (const int64_t axis : options.growing) sizes[axis] = Dim::unknown();
}

Tensor internal::RefImpl::read() const {
  const auto turn = turns.share();
  return stored->read();
}

Ref::Ref(const Tensor& initial, RefOptions options) {
  if (Trace::find()) {
    *this = Ref(Array(initial), std::move(options));
    return;
  }
  impl_ = internal::translated([&] { return std::make_shared<const RefImpl>(options, initial); });
}

Ref::Ref(const Array& initial, RefOptions options)
    : impl_(std::make_shared<const RefImpl>(normalised(std::move(options), initial.rank()))),
      traced_(traced([&](Trace& trace) {
        return trace.array(ref_new(trace.value(initial), impl_->options.growing));
      })) {}

const std::string& Ref::name() const { return impl_->options.name; }

DType Ref::dtype() const {
  if (!Trace::is_traced(*this)) return impl_->dtype;
  return traced([&](Trace& trace) { return contents(trace.value(*this)).dtype(); });
}

Shape Ref::shape() const {
  if (!Trace::find() && !Trace::is_traced(*this)) {
    const auto turn = impl_->turns.share();
    return {impl_->stored->shape().begin(), impl_->stored->shape().end()};
  }
  const Shape declared = traced([&](Trace& trace) { return contents(trace.value(*this)).shape(); });
  return std::ranges::any_of(declared, &Dim::is_unknown) ? get().shape() : declared;
}

Tensor Ref::read() const {
  require_untraced(*this, "read", "get");
  return internal::translated([&] { return impl_->read(); });
}

void Ref::write(const Tensor& contents) const {
  require_untraced(*this, "write", "set");
  const Shape& sizes = impl_->sizes;
  const auto fits = [](const Dim& size, int64_t given) {
    return size.is_unknown() || size == given;
  };
  if (contents.dtype() != dtype() || !std::ranges::equal(sizes, contents.shape(), fits)) {
    fail("TypeError", "a ref of {}{} cannot take {}", dtype().name(), abstract::str(sizes),
         ffi::describe(contents.dtype(), contents.shape()));
  }
  const auto turn = impl_->turns.take();
  internal::translated([&] { impl_->stored->write(contents); });
}

Array Ref::get(const Indices& indices) const {
  return traced([&](Trace& trace) {
    return trace.array(ref_get(trace.value(*this), subscripts_of(trace, indices)));
  });
}

void Ref::set(const Array& value, const Indices& indices) const {
  traced([&](Trace& trace) {
    ref_set(trace.value(*this), to_write(trace, *this, value), subscripts_of(trace, indices));
  });
}

void Ref::add(const Array& value, const Indices& indices) const {
  traced([&](Trace& trace) {
    ref_add(trace.value(*this), to_write(trace, *this, value), subscripts_of(trace, indices));
  });
}

Array Ref::swap(const Array& value, const Indices& indices) const {
  return traced([&](Trace& trace) {
    return trace.array(
        ref_swap(trace.value(*this), to_write(trace, *this, value), subscripts_of(trace, indices)));
  });
}

void Ref::append(const Array& value, std::optional<int64_t> axis) const {
  traced([&](Trace& trace) {
    const compiler::Value ref = trace.value(*this);
    const Shape& sizes = contents(ref).shape();
    const auto growing = std::ranges::find_if(sizes, &Dim::is_unknown);
    if (growing == sizes.end())
      compiler::fail("the ref has no axis that may grow\n  list one as `growing`");
    ref_append(ref, to_write(trace, *this, value), axis.value_or(growing - sizes.begin()));
  });
}

Array Ref::freeze() const {
  return traced([&](Trace& trace) { return trace.array(ref_freeze(trace.value(*this))); });
}

Array detail::leaf_of(const Ref& ref) {
  return traced([&](Trace& trace) { return trace.array(trace.value(ref)); });
}

Ref detail::ref_of(const Array& leaf, const Ref& like) {
  Ref ref;
  ref.impl_ = std::make_shared<const RefImpl>(like.impl_->options);
  ref.traced_ = leaf;
  return ref;
}

}  // namespace tenon
