#include "compiler/ir/folding.h"

#include <algorithm>
#include <numeric>

namespace tenon::compiler {
namespace {

constexpr int64_t kSmallElements = 1 << 16;
constexpr int64_t kLargestElements = 1 << 26;

bool has_constant_attributes(const Application& call) {
  bool constant = true;
  Attributes::for_each_dim(call.attributes, [&](const Dim& dim) { constant &= !!dim.constant(); });
  return constant;
}

// A large constant is folded only through one cheap pass that does not multiply its elements, as
// when weights are dequantised. A transposition is left to the backend, which packs as it reads.
bool worth_folding(const Application& call, int64_t elements, bool may_be_large) {
  if (call.op.name() == "pool" &&
      element_count(call.attributes.dims("window")).constant() > kSmallElements)
    return false;
  int64_t operand_elements = 0;
  for (const Value& operand : call.operands) operand_elements += operand.constant()->size();
  if (elements <= kSmallElements && operand_elements <= kSmallElements) return true;
  if (!may_be_large || !call.builder.environment().optimise || call.op.form == Form::kGeneral)
    return false;
  return call.op.name() != "transpose" && elements <= std::min(operand_elements, kLargestElements);
}

std::optional<Shape> elementwise_elements(const Application& call, const Integers& shape) {
  Shape results;
  for (int64_t i = 0, size = Constant{.shape = shape}.size(); i < size; ++i) {
    Shape elements;
    for (const Value& operand : call.operands) {
      int64_t rest = i, position = 0, stride = 1;
      for (int axis = 1; axis <= operand.rank(); ++axis) {
        const int64_t extent = *operand.dim(-axis).constant(), whole = shape.end()[-axis];
        if (extent != 1) position += rest % whole * stride;
        rest /= whole;
        stride *= extent;
      }
      elements.push_back((*operand.tensor().elements())[position]);
    }
    const std::optional<Dim> result = call.op.symbolic(call, elements);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

// Runs the operation on the positions of the elements, to see where each one goes.
std::optional<Shape> rearranged_elements(const Application& call, const Integers& shape) {
  Shape sources;
  std::vector<Constant> operands;
  for (const Value& operand : call.operands) {
    if (call.op.name() == "gather" && !operands.empty()) {
      if (!operand.constant()) return std::nullopt;
      operands.push_back(*operand.constant());
      continue;
    }
    const Shape& elements = *operand.tensor().elements();
    Integers positions(elements.size());
    std::iota(positions.begin(), positions.end(), sources.size());
    sources.insert(sources.end(), elements.begin(), elements.end());
    operands.push_back(
        Constant::of_integers(abstract::int64, *constants_of(operand.shape()), positions));
  }
  const Constant moved = call.builder.environment().evaluate(
      call.op.name(), operands, call.attributes, abstract::int64, shape);
  Shape results;
  for (const int64_t position : moved.integers()) results.push_back(sources[position]);
  return results;
}

}  // namespace

std::optional<Integers> constants_of(const Shape& shape) {
  Integers values;
  for (const Dim& dim : shape) {
    if (!dim.constant()) return std::nullopt;
    values.push_back(*dim.constant());
  }
  return values;
}

std::optional<Value> fold_constant(const Application& call, const abstract::Tensor& result,
                                   bool may_be_large) {
  const Environment& environment = call.builder.environment();
  if (!environment.evaluate || !has_constant_attributes(call)) return std::nullopt;
  std::vector<Constant> operands;
  for (const Value& operand : call.operands) {
    if (!operand.constant()) return std::nullopt;
    operands.push_back(*operand.constant());
  }
  Integers shape;
  for (const Dim& dim : result.shape()) shape.push_back(dim.constant().value_or(-1));
  if (!worth_folding(call, element_count(result.shape()).constant().value_or(0), may_be_large))
    return std::nullopt;
  if (call.op.decompose) return call.op.decompose(call);
  return call.builder.constant(
      environment.evaluate(call.op.name(), operands, call.attributes, result.dtype(), shape));
}

std::optional<Shape> fold_elements(const Application& call, const abstract::Tensor& result) {
  // Arithmetic on sizes does not wrap, so it stands in only for dtypes that hold any real size.
  const DType dtype = result.dtype();
  const bool wide = dtype == abstract::int64 || dtype == abstract::int32;
  if (!(wide || dtype == abstract::boolean) || !result.can_track_elements()) return std::nullopt;
  const auto is_known = [](const Value& operand) { return !!operand.tensor().elements(); };
  if (call.operands.empty() || !std::ranges::all_of(call.operands, is_known)) return std::nullopt;
  if (!has_constant_attributes(call)) return std::nullopt;

  const Integers shape = *constants_of(result.shape());
  try {
    if (call.op.form == Form::kRearranging && call.builder.environment().evaluate) {
      return rearranged_elements(call, shape);
    }
    if (call.op.symbolic) return elementwise_elements(call, shape);
  } catch (const abstract::Error&) {
    // The expression overflows or is too large. The tensor operation has its own meaning for that.
  }
  return std::nullopt;
}

}  // namespace tenon::compiler
