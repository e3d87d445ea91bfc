#include "sdk/tracing/trace.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "compiler/passes/rewriter.h"

namespace tenon::internal {
namespace {

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> trace_count = 0;

abstract::DType supported(DType dtype) {
  if (!std::ranges::count(abstract::all_dtypes(), abstract::DType(dtype))) {
    fail("TypeError", "tensors of {} are not supported", dtype.name());
  }
  return dtype;
}

// The sizes that the function has looked at become constants.
compiler::Program pinned(const Recording& recording, const compiler::Environment& environment) {
  std::map<std::string, Dim> pins;
  for (const Guard& guard : recording.guards) {
    if (const auto symbol = guard.size.as_symbol()) pins[*symbol] = guard.value;
  }
  const compiler::Program& program = recording.program;
  compiler::Builder builder(environment);
  compiler::Values inputs;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    compiler::Type type = recording.slots[i].type;
    if (const auto* tensor = type.get_if<abstract::Tensor>()) {
      Shape shape = tensor->shape();
      for (Dim& size : shape) size = size.substitute(pins);
      type = tensor->with_shape(shape);
    }
    inputs.push_back(builder.input(program.inputs[i], type));
  }
  return builder.finish(program.outputs, inline_program(builder, program, inputs));
}

}  // namespace

IntegerRange::IntegerRange(abstract::DType integer)
    : dtype(integer), highest(INT64_MAX >> std::max(63 - dtype.bits + is_signed(dtype), 0)) {
  lowest = is_signed(dtype) ? -highest - 1 : 0;
}

void IntegerRange::require_holds(int64_t number) const {
  if (lowest <= number && number <= highest) return;
  fail("OverflowError", "the number {} does not fit in {}\n  widen the array with astype", number,
       name(dtype));
}

const abstract::Tensor& Slot::tensor() const {
  const auto* ref = type.get_if<abstract::Ref>();
  return (ref ? ref->contents : type).as<abstract::Tensor>();
}

Trace::Trace(const compiler::Environment& environment)
    : builder_(environment), serial_(++trace_count), outer_(std::exchange(current_trace, this)) {}

Trace::~Trace() { current_trace = outer_; }

Trace* Trace::find() { return current_trace; }

Trace& Trace::current() {
  if (current_trace) return *current_trace;
  fail("TraceError",
       "a traced value is used, but no function is being traced\n  call this under jit; to keep a "
       "traced value, return it or store it in a Ref");
}

compiler::Value Trace::add_slot(compiler::Input input, Slot slot) {
  if (input.name.empty()) input.name = fmt::format("argument {}", slots_.size());
  slot_values_.push_back(builder_.input(std::move(input), slot.type));
  slots_.push_back(std::move(slot));
  return slot_values_.back();
}

Array Trace::add_argument(ffi::ValueView example) {
  const bool is_tensor = example.is<ffi::TensorView>(), is_bool = example.tag() == TENON_BOOL;
  DType dtype = is_bool ? boolean : example.tag() == TENON_FLOAT ? float64 : int64;
  Shape shape;
  if (is_tensor) {
    dtype = example.as<ffi::TensorView>().dtype();
    for (const int64_t size : example.as<ffi::TensorView>().shape()) {
      const std::string name = fmt::format("n{}", symbols_.size());
      if (size != 1 && symbols_.emplace(size, Dim::symbol(name)).second) examples_[name] = size;
      shape.push_back(size == 1 ? 1 : symbols_.at(size));
    }
  }
  const Slot slot{abstract::Tensor(supported(dtype), shape), argument_count_++, {}, !is_tensor};
  return array(add_slot({}, slot), !is_tensor && !is_bool);
}

size_t Trace::add_ref(const Ref& ref) {
  const abstract::Tensor contents(supported(ref.dtype()), ref.impl_->sizes);
  add_slot({ref.name()}, {abstract::Ref{contents}});
  slots_of_refs_.emplace(ref.impl_.get(), slots_.size() - 1);
  return slots_.size() - 1;
}

Ref Trace::add_argument(const Ref& example) {
  if (is_traced(example)) fail("TraceError", "a ref that another traced function made has leaked");
  const auto known = slots_of_refs_.find(example.impl_.get());
  const bool was_captured = known != slots_of_refs_.end() && !slots_[known->second].argument;
  const size_t slot = was_captured ? known->second : add_ref(example);
  slots_[slot].argument = argument_count_++;
  return detail::ref_of(array(slot_values_[slot]), example);
}

Array Trace::add_input(const Port& port) {
  if (!port.shape || port.is_list || port.is_optional) {
    fail("TraceError", "input \"{}\" must be a tensor with a shape", port.name);
  }
  return array(add_slot({port.name}, {abstract::Tensor(supported(port.dtype), *port.shape)}));
}

int64_t Trace::value_of(const Dim& size) {
  if (size.constant()) return *size.constant();
  const std::optional<int64_t> value = builder_.evaluate(size, examples_);
  if (!value) {
    fail(
        "TraceError",
        "the size {} has no value until the program runs\n  compute with it as it is, or use cond, "
        "while_loop or scan",
        size.str());
  }
  // A call is checked before the program runs, when only the arguments' own sizes are known.
  const std::vector<std::string> roots = builder_.root_symbols(size);
  Shape guarded{size};
  if (roots != size.symbols()) {
    guarded.clear();
    for (const std::string& root : roots) {
      if (examples_.contains(root)) guarded.push_back(Dim::symbol(root));
    }
  }
  for (const Dim& each : guarded) {
    if (std::ranges::count(guards_, each, &Guard::size)) continue;
    guards_.push_back({each, *each.substitute(examples_).constant()});
  }
  return *value;
}

bool Trace::presume_zero(const Dim& size) {
  return builder_.evaluate(size, examples_) == 0 && value_of(size) == 0;
}

Recording Trace::finish(const Arrays& results, std::vector<compiler::Output> outputs) {
  const compiler::Values leaves = values(results);
  for (const compiler::Value& leaf : leaves) {
    if (!leaf.type().is<abstract::Ref>()) continue;
    fail("TraceError",
         "a ref that was made here would escape\n  read it, or freeze it, and return that");
  }
  while (outputs.size() < leaves.size())
    outputs.push_back({fmt::format("result {}", outputs.size())});
  const compiler::Environment environment = builder_.environment();
  Recording recording{builder_.finish(std::move(outputs), leaves), slots_, guards_};
  if (!guards_.empty()) recording.program = pinned(recording, environment);
  return recording;
}

bool Trace::is_literal(const Array& x) {
  return !std::holds_alternative<Array::Traced>(x.contents_);
}

bool Trace::is_traced(const Ref& ref) { return !is_literal(ref.traced_); }

abstract::Promoted Trace::type_of(const Array& x) {
  if (const auto* traced = std::get_if<Array::Traced>(&x.contents_)) {
    return {current().recorded(x).dtype(), traced->is_weak};
  }
  if (std::holds_alternative<std::monostate>(x.contents_))
    fail("TraceError", "an Array has no value");
  if (std::holds_alternative<bool>(x.contents_)) return {abstract::boolean};
  return {std::holds_alternative<double>(x.contents_) ? abstract::float64 : abstract::int64, true};
}

compiler::Value Trace::recorded(const Array& x) {
  const auto& traced = std::get<Array::Traced>(x.contents_);
  if (traced.trace == serial_) return {&builder_, traced.id};
  fail("TraceError",
       "a traced value has leaked from the function that made it\n  return it, or store it in a "
       "Ref");
}

compiler::Value Trace::value(const Array& x) {
  if (!is_literal(x) && !std::get<Array::Traced>(x.contents_).is_weak) return recorded(x);
  const abstract::DType dtype = type_of(x).dtype;
  return value(x, is_floating(dtype) ? abstract::float32 : dtype);
}

compiler::Value Trace::value(const Array& x, abstract::DType dtype) {
  if (const auto* real = std::get_if<double>(&x.contents_)) return scalar(builder_, *real, dtype);
  if (const auto* truth = std::get_if<bool>(&x.contents_)) return scalar(builder_, *truth, dtype);
  if (const auto* whole = std::get_if<int64_t>(&x.contents_)) {
    if (is_integer(dtype)) IntegerRange(dtype).require_holds(*whole);
    return convert(size(builder_, *whole), dtype);
  }
  if (const auto* dim = std::get_if<Dim>(&x.contents_)) {
    if (is_integer(dtype) && dtype.bits < 64) {
      const IntegerRange range(dtype);
      const std::string what =
          fmt::format("the size {} does not fit in {}", dim->str(), name(dtype));
      builder_.require(range.lowest, compiler::Relation::kLessEqual, *dim, what);
      builder_.require(*dim, compiler::Relation::kLessEqual, range.highest, what);
    }
    return convert(size(builder_, *dim), dtype);
  }
  const compiler::Value given = recorded(x);
  if (given.dtype() == dtype) return given;
  if (type_of(x).is_weak && given.dtype() == abstract::int64 && is_integer(dtype)) {
    const auto slot = std::ranges::find(slot_values_, given.id, &compiler::Value::id);
    if (slot != slot_values_.end())
      slots_[slot - slot_values_.begin()].must_fit.emplace_back(dtype);
  }
  return convert(given, dtype);
}

compiler::Value Trace::value_like(const Array& x, abstract::DType dtype) {
  if (!is_literal(x) && !std::get<Array::Traced>(x.contents_).is_weak) return recorded(x);
  const abstract::Promoted type = type_of(x);
  return type.is_weak && promote(type, {dtype}).dtype == dtype ? value(x, dtype) : value(x);
}

compiler::Value Trace::value(const Ref& ref) {
  if (is_traced(ref)) return recorded(ref.traced_);
  const auto known = slots_of_refs_.find(ref.impl_.get());
  const size_t slot = known == slots_of_refs_.end() ? add_ref(ref) : known->second;
  slots_[slot].captured = ref.impl_;
  return slot_values_[slot];
}

compiler::Values Trace::values(const Arrays& arrays) {
  compiler::Values all;
  for (const Array& x : arrays) all.push_back(value(x));
  return all;
}

Array Trace::array(compiler::Value value, bool is_weak) const {
  Array x;
  x.contents_ = Array::Traced{serial_, value.id, is_weak};
  return x;
}

Arrays Trace::arrays(const compiler::Values& values) const {
  Arrays all;
  for (const compiler::Value& each : values) all.push_back(array(each));
  return all;
}

Arrays Trace::repeat(const Recording& recording, const Arrays& arguments) {
  compiler::Values inputs;
  for (const Slot& slot : recording.slots) {
    const Array given = slot.argument ? arguments.at(*slot.argument) : Array(slot.captured->read());
    const abstract::Tensor& type = slot.tensor();
    compiler::Integers growing;
    for (size_t axis = 0; axis < type.shape().size(); ++axis) {
      if (type.shape()[axis].is_unknown()) growing.push_back(axis);
    }
    const compiler::Value contents = value(given, type.dtype());
    inputs.push_back(slot.type.is<abstract::Ref>() ? ref_new(contents, growing) : contents);
  }
  return arrays(inline_program(builder_, recording.program, inputs));
}

compiler::Builder::Body Trace::body(const detail::Body& function) {
  return
      [this, &function](const compiler::Values& given) { return values(function(arrays(given))); };
}

}  // namespace tenon::internal
