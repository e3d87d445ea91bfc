#include <algorithm>

#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "sdk/tracing/subscripts.h"

namespace tenon {
namespace {

using internal::fail;
using internal::subscripts_of;
using internal::Trace;
using internal::traced;

RefOptions normalised(RefOptions options, size_t rank) {
  for (int64_t& axis : options.growing) {
    axis = internal::translated([&] { return compiler::normalise_axis(axis, rank); }, "ValueError");
  }
  return options;
}

const runtime::Ref& stored(const Ref& ref, const char* method, const char* instead) {
  if (Trace::find() || Trace::is_traced(ref)) {
    fail("TraceError", "{} works only outside a traced function, on a ref made there\n  use {}",
         method, instead);
  }
  return *Trace::impl_of(ref).stored;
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

Ref::Ref(const Tensor& initial, RefOptions options) {
  if (Trace::find()) {
    *this = Ref(Array(initial), std::move(options));
    return;
  }
  impl_ = internal::translated([&] {
    return std::make_shared<const Impl>(
        Impl{runtime::Ref(initial), normalised(options, initial.rank())});
  });
}

Ref::Ref(const Array& initial, RefOptions options)
    : impl_(std::make_shared<const Impl>(Impl{{}, normalised(std::move(options), initial.rank())})),
      traced_(traced([&](Trace& trace) {
        return trace.array(ref_new(trace.value(initial), impl_->options.growing));
      })) {}

const std::string& Ref::name() const { return impl_->options.name; }

DType Ref::dtype() const {
  if (!Trace::is_traced(*this)) return impl_->stored->dtype();
  return traced([&](Trace& trace) { return contents(trace.value(*this)).dtype(); });
}

Shape Ref::shape() const {
  if (!Trace::find() && !Trace::is_traced(*this)) {
    return {impl_->stored->shape().begin(), impl_->stored->shape().end()};
  }
  const Shape declared = traced([&](Trace& trace) { return contents(trace.value(*this)).shape(); });
  return std::ranges::any_of(declared, &Dim::is_unknown) ? get().shape() : declared;
}

Tensor Ref::read() const {
  return internal::translated([&] { return stored(*this, "read", "get").read(); });
}

void Ref::write(const Tensor& contents) const {
  const runtime::Ref& target = stored(*this, "write", "set");
  const Shape sizes = internal::sizes_of(*impl_);
  const auto fits = [](const Dim& size, int64_t given) {
    return size.is_unknown() || size == given;
  };
  if (contents.dtype() != dtype() || !std::ranges::equal(sizes, contents.shape(), fits)) {
    fail("TypeError", "a ref of {}{} cannot take {}", dtype().name(), abstract::str(sizes),
         ffi::describe(contents.dtype(), contents.shape()));
  }
  internal::translated([&] { target.write(contents); });
}

Array Ref::get(const Indices& indices) const {
  return traced([&](Trace& trace) {
    return trace.array(ref_get(trace.value(*this), subscripts_of(trace, indices)));
  });
}

void Ref::set(const Indices& indices, const Array& value) const {
  traced([&](Trace& trace) {
    ref_set(trace.value(*this), to_write(trace, *this, value), subscripts_of(trace, indices));
  });
}

void Ref::add(const Indices& indices, const Array& value) const {
  traced([&](Trace& trace) {
    ref_add(trace.value(*this), to_write(trace, *this, value), subscripts_of(trace, indices));
  });
}

Array Ref::swap(const Indices& indices, const Array& value) const {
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

Array Ref::as_leaf() const {
  return traced([&](Trace& trace) { return trace.array(trace.value(*this)); });
}

Ref Ref::from_leaf(const Array& leaf, const Ref& like) {
  Ref ref;
  ref.impl_ = std::make_shared<const Impl>(Impl{{}, like.impl_->options});
  ref.traced_ = leaf;
  return ref;
}

}  // namespace tenon
