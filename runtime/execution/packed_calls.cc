// Calls of packed functions. They get dense tensors in the host's memory.
#include <cstring>
#include <deque>

#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"
#include "runtime/host/packed_call.h"
#include "tenon/ffi/containers.h"

namespace tenon::runtime {
namespace {

// A scalar of bool, int64 or float64.
TenonValue as_number(const RuntimeValue& scalar) {
  const auto read = [&](auto number) {
    std::memcpy(&number, scalar.address(), sizeof number);
    return ffi::Value(number).release();
  };
  if (scalar.dtype() == abstract::boolean) return read(false);
  return scalar.dtype() == abstract::int64 ? read(int64_t{}) : read(double{});
}

template <class... Numbers>
ffi::Tensor scalar_of(ffi::ValueView number, ffi::DType dtype) {
  ffi::Tensor scalar;
  ((dtype == ffi::dtype_of<Numbers> && (scalar = ffi::Tensor({number.as<Numbers>()}, {}))) || ...);
  if (!scalar) compiler::fail("a number cannot stand for a tensor of {}", dtype.name());
  return scalar;
}

ffi::Tensor returned_tensor(ffi::ValueView value, ffi::DType dtype) {
  if (value.is<ffi::Tensor>()) return value.as<ffi::Tensor>();
  if (value.tag() == TENON_NONE) compiler::fail("it returned nothing");
  return scalar_of<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                   float, double>(value, dtype);
}

class PackedInvocation {
 public:
  PackedInvocation(Frame& frame, const Step& step, const int64_t* sizes)
      : frame_(frame),
        step_(step),
        queues_(*frame.executor.queues),
        callee_(packed_callee(step.node->attributes)),
        sizes_(sizes) {}

  void run() {
    std::vector<TenonValue> arguments;
    for (const PackedCallee::Argument& argument : callee_.arguments)
      arguments.push_back(prepare(argument));
    const ffi::Value returned = callee_.function.apply(ffi::Arguments(arguments));
    for (const auto& [original, copy] : changed_copies_) queues_.copy(*original, *copy);
    if (!changed_copies_.empty()) queues_.wait();
    try {
      take(returned);
    } catch (const std::runtime_error& error) {
      compiler::fail("{}: {} did not return what was declared: {}", describe(*step_.node),
                     callee_.name, error.what());
    }
  }

 private:
  using Role = PackedCallee::Role;

  TenonValue prepare(const PackedCallee::Argument& argument) {
    if (argument.role == Role::kFixed) return argument.fixed.raw();
    if (argument.role == Role::kResult) {
      const std::span<const int64_t> shape = next_shape();
      return tenon_tensor_view(&frame_.allocate(step_.results[results_++], shape, nullptr).tensor);
    }
    const RuntimeValue* operand = &frame_.operand(step_, operands_++);
    if (operand->memory || !operand->is_dense()) {
      const RuntimeValue& copy = copies_.emplace_back(queues_.clone(*operand, nullptr));
      if (argument.role == Role::kWritten || argument.role == Role::kAccumulated)
        changed_copies_.emplace_back(operand, &copy);
      operand = &copy;
    }
    return argument.role == Role::kNumber ? as_number(*operand)
                                          : tenon_tensor_view(&operand->tensor);
  }

  std::span<const int64_t> next_shape() {
    const size_t rank = callee_.results[results_].rank;
    return {std::exchange(sizes_, sizes_ + rank), rank};
  }

  void take(const ffi::Value& returned) {
    const size_t declared = step_.results.size() - results_;
    if (declared == 0) return;
    if (!returned.is<ffi::Array>()) {
      if (declared > 1) compiler::fail("it returned one value, and not {}", declared);
      return take_one(returned);
    }
    const auto items = returned.as<ffi::Array>();
    if (items.size() != declared)
      compiler::fail("it returned {} values, and not {}", items.size(), declared);
    for (const ffi::ValueView item : items) take_one(item);
  }

  void take_one(ffi::ValueView value) {
    const compiler::DType dtype = callee_.results[results_].dtype;
    const std::span<const int64_t> declared = next_shape();
    ffi::Tensor tensor = returned_tensor(value, dtype);
    if (!tensor.is_dense() || !tensor.is_on_host()) tensor = ffi::Tensor::copy_of(tensor);
    const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
    if (tensor.dtype() != ffi::DType(dtype) ||
        !std::ranges::equal(tensor.shape(), declared, fits)) {
      compiler::fail("{} is not {}", RuntimeValue(tensor.dtype(), tensor.shape()).str(),
                     RuntimeValue(dtype, declared).str());
    }
    const RuntimeValue& result =
        frame_.allocate(step_.results[results_++], tensor.shape(), nullptr);
    if (tensor.bytes() > 0) std::memcpy(result.address(), tensor.data(), tensor.bytes());
  }

  Frame& frame_;
  const Step& step_;
  Queues& queues_;
  const PackedCallee& callee_;
  const int64_t* sizes_;
  size_t operands_ = 0, results_ = 0;  // Those that have been dealt with.
  std::deque<RuntimeValue> copies_;
  std::vector<std::pair<const RuntimeValue*, const RuntimeValue*>> changed_copies_;
};

}  // namespace

void call_packed(Frame& frame, const Step& step, const int64_t* sizes) {
  frame.executor.check_poll();
  PackedInvocation(frame, step, sizes).run();
}

}  // namespace tenon::runtime
