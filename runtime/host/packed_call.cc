#include "runtime/host/packed_call.h"

#include <algorithm>

#include "compiler/ops/refs.h"

namespace tenon::runtime {
namespace {

using compiler::Dim;
using Role = PackedCallee::Role;

effects::EffectSet packed_effects(const compiler::Operation&, const compiler::Node& node) {
  effects::EffectSet all;
  size_t operand = 0;
  for (const PackedCallee::Argument& argument : packed_callee(node.attributes).arguments) {
    if (argument.role == Role::kResult || argument.role == Role::kFixed) continue;
    if (argument.role == Role::kWritten) all.insert(effects::write(operand));
    if (argument.role == Role::kAccumulated) all.insert(effects::accum(operand));
    ++operand;
  }
  return all;
}

compiler::Types infer_packed_call(const compiler::Application& call) {
  for (const compiler::Value& operand : call.operands) {
    if (!operand.type().is<abstract::Ref>()) continue;
    if (std::ranges::count(call.operands, operand) > 1)
      compiler::fail("a ref that it writes is passed twice");
    if (std::ranges::any_of(contents(operand).shape(), &Dim::is_unknown))
      compiler::fail("cannot write a ref that grows");
  }
  compiler::Types types;
  auto next = call.attributes.dims("sizes").begin();
  for (const PackedCallee::Result& result : packed_callee(call.attributes).results) {
    compiler::Shape shape(next, next + result.rank);
    next += result.rank;
    std::ranges::replace(shape, Dim(-1), Dim::unknown());
    types.push_back(abstract::Tensor(result.dtype, shape));
  }
  return types;
}

}  // namespace

constinit const compiler::Operation kPackedCall{
    .word = {"packed_call", "operands*", "sizes:sizes", "Calls a packed function."},
    .form = compiler::Form::kHost,
    .infer = infer_packed_call,
    .effects = packed_effects,
    .custom = &kPackedCall,
};

const PackedCallee& packed_callee(const compiler::Attributes& attributes) {
  return static_cast<const PackedCallee&>(attributes.callee());
}

}  // namespace tenon::runtime
