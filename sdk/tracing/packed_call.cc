#include "sdk/tracing/packed_call.h"

#include <algorithm>
#include <cstring>

#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "runtime/host/packed_call.h"
#include "sdk/tracing/trace.h"

namespace tenon {
namespace {

bool is_changed_by_call(const PackedOperand& operand) {
  const auto* ref = std::get_if<RefOperand>(&operand.choice);
  return ref ? ref->effect != RefOperand::Effect::kRead
             : std::holds_alternative<ArrayType>(operand.choice);
}

bool takes_owned_tensors(const ffi::Function& function) {
  const std::optional<ffi::Signature> signature = function.signature();
  return signature && std::ranges::any_of(signature->parameters, [](const ffi::Type& type) {
           return type.tag == TENON_TENSOR;
         });
}

class PackedCallRecorder {
 public:
  PackedCallRecorder(internal::Trace& trace, const ffi::Function& function) : trace_(trace) {
    callee_->name = function.name();
    callee_->function = function;
  }

  void add(const Array& x) {
    const abstract::Promoted type = internal::Trace::type_of(x);
    const bool is_number = type.is_weak || internal::Trace::is_literal(x);
    callee_->arguments.push_back({is_number ? Role::kNumber : Role::kTensor});
    const abstract::DType widest = is_floating(type.dtype)  ? abstract::float64
                                   : is_integer(type.dtype) ? abstract::int64
                                                            : type.dtype;
    operands_.push_back(is_number ? trace_.value(x, widest) : trace_.value(x));
  }

  void add(const RefOperand& operand) {
    const compiler::Value ref = trace_.value(operand.ref);
    const bool reads = operand.effect == RefOperand::Effect::kRead;
    const bool writes = operand.effect == RefOperand::Effect::kWrite;
    callee_->arguments.push_back({reads    ? Role::kTensor
                                  : writes ? Role::kWritten
                                           : Role::kAccumulated});
    operands_.push_back(reads ? ref_get(ref) : ref);
  }

  void add(const ArrayType& room) {
    if (std::ranges::any_of(room.shape, &Dim::is_unknown))
      compiler::fail("room for a result needs all of its sizes\n  let the function return it");
    callee_->arguments.push_back({Role::kResult});
    declare(room);
  }

  void add(const Value& fixed) { callee_->arguments.push_back({Role::kFixed, fixed}); }

  void declare(const ArrayType& result) {
    callee_->results.push_back({result.dtype, result.shape.size()});
    for (const Dim& size : result.shape) {
      if (!size.is_unknown())
        trace_.builder().require(0, compiler::Relation::kLessEqual, size, "a size is negative");
      sizes_.push_back(size.is_unknown() ? Dim(-1) : size);
    }
  }

  Arrays finish() {
    return trace_.arrays(
        trace_.builder().apply_all(runtime::kPackedCall, operands_,
                                   {{"callee", compiler::Callee(callee_)}, {"sizes", sizes_}}));
  }

 private:
  using Role = runtime::PackedCallee::Role;

  internal::Trace& trace_;
  std::shared_ptr<runtime::PackedCallee> callee_ = std::make_shared<runtime::PackedCallee>();
  compiler::Values operands_;
  Shape sizes_;
};

}  // namespace

ffi::Function internal::with_owned_tensors(const ffi::Function& function,
                                           const std::vector<PackedOperand>& operands) {
  std::vector<size_t> changed;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (is_changed_by_call(operands[i])) changed.push_back(i);
  }
  return {std::string(function.name()), [function, changed](ffi::Arguments given) {
            std::vector<Value> own;
            for (const ffi::ValueView each : given) {
              own.push_back(each.tag() == TENON_TENSOR_VIEW
                                ? Value(Tensor::copy_of(each.as<ffi::TensorView>()))
                                : Value(each));
            }
            Value returned = function.apply(ffi::Arguments(own));
            for (const size_t i : changed) {
              const auto copy = own[i].as<Tensor>();
              if (copy.bytes() > 0)
                std::memcpy(given[i].as<ffi::TensorView>().data(), copy.data(), copy.bytes());
            }
            return returned;
          }};
}

Arrays call_packed(const ffi::Function& function, const std::vector<PackedOperand>& operands,
                   const std::vector<ArrayType>& returns) {
  return internal::traced([&](internal::Trace& trace) {
    if (!function) compiler::fail("call_packed needs a function, and was given a null one");
    if (const auto signature = function.signature();
        signature && signature->parameters.size() != operands.size()) {
      compiler::fail("{} takes {} arguments, but {} were given", function.name(),
                     signature->parameters.size(), operands.size());
    }
    PackedCallRecorder recorder(trace, takes_owned_tensors(function)
                                           ? internal::with_owned_tensors(function, operands)
                                           : function);
    for (const PackedOperand& operand : operands)
      std::visit([&](const auto& choice) { recorder.add(choice); }, operand.choice);
    for (const ArrayType& result : returns) recorder.declare(result);
    return recorder.finish();
  });
}

}  // namespace tenon
