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

std::optional<KnownElements> elements_of(Value x) {
  if (x.presumed()) return *x.presumed();
  if (!x.tensor().elements()) return std::nullopt;
  KnownElements elements;
  for (const Dim& element : *x.tensor().elements()) elements.push_back({element});
  return elements;
}

// Tells a size from a hash of one, which leaves its dtype even when all the symbols are modest.
bool fits_at_modest_sizes(const Dim& size, DType dtype) {
  constexpr int64_t kModestSize = 64;
  std::map<std::string, Dim> values;
  // They differ, in case a divisor is the difference of two.
  for (const std::string& name : size.symbols()) values.emplace(name, kModestSize + values.size());
  return proves_fits(size.substitute(values), dtype);
}

// The element as a tensor of this dtype holds it.
std::optional<KnownElement> stored_as(KnownElement element, DType dtype) {
  if (const std::optional<int64_t> number = element.value.constant()) {
    element.value = Constant::of_integers(dtype, {}, {*number}).integers()[0];
    return element;
  }
  if (!fits_at_modest_sizes(element.value, dtype)) return std::nullopt;
  element.is_exact &= proves_fits(element.value, dtype);
  return element;
}

std::optional<KnownElements> elementwise_elements(const Application& call,
                                                  const std::vector<KnownElements>& operands,
                                                  const Integers& shape, DType dtype) {
  KnownElements results;
  for (int64_t i = 0, size = Constant{.shape = shape}.size(); i < size; ++i) {
    Shape arguments;
    bool is_exact = true;
    for (size_t k = 0; k < operands.size(); ++k) {
      int64_t rest = i, position = 0, stride = 1;
      for (int axis = 1; axis <= call[k].rank(); ++axis) {
        const int64_t extent = *call[k].dim(-axis).constant(), whole = shape.end()[-axis];
        if (extent != 1) position += rest % whole * stride;
        rest /= whole;
        stride *= extent;
      }
      arguments.push_back(operands[k][position].value);
      is_exact &= operands[k][position].is_exact;
    }
    const std::optional<Dim> value = call.op.symbolic(call, arguments);
    if (!value) return std::nullopt;
    const std::optional<KnownElement> stored = stored_as({*value, is_exact}, dtype);
    if (!stored) return std::nullopt;
    results.push_back(*stored);
  }
  return results;
}

// Runs the operation on the positions of the elements, to see where each one goes.
std::optional<KnownElements> rearranged_elements(const Application& call,
                                                 const std::vector<KnownElements>& operands,
                                                 const Integers& shape) {
  KnownElements sources;
  std::vector<Constant> arguments;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (call.op.name() == "gather" && k > 0) {
      if (!call[k].constant()) return std::nullopt;
      arguments.push_back(*call[k].constant());
      continue;
    }
    Integers positions(operands[k].size());
    std::iota(positions.begin(), positions.end(), sources.size());
    sources.insert(sources.end(), operands[k].begin(), operands[k].end());
    arguments.push_back(
        Constant::of_integers(abstract::int64, *constants_of(call[k].shape()), positions));
  }
  const Constant moved = call.builder.environment().evaluate(
      call.op.name(), arguments, call.attributes, abstract::int64, shape);
  KnownElements results;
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
  if (call.op.decompose) return call.op.decompose(call).at(0);
  return call.builder.constant(
      environment.evaluate(call.op.name(), operands, call.attributes, result.dtype(), shape));
}

std::optional<Values> fold_composite(const Application& call, const Types& results) {
  const auto is_constant = [](Value operand) { return operand.constant() != nullptr; };
  if (!call.builder.environment().evaluate || !has_constant_attributes(call)) return std::nullopt;
  if (!std::ranges::all_of(call.operands, is_constant)) return std::nullopt;
  int64_t elements = 0;
  for (const Type& result : results) {
    const Dim count = element_count(result.as<abstract::Tensor>().shape());
    elements = std::max(elements, count.constant().value_or(0));
  }
  if (!worth_folding(call, elements, /*may_be_large=*/false)) return std::nullopt;
  return call.op.decompose(call);
}

std::pair<int64_t, int64_t> range_of(DType dtype) {
  const int64_t greatest = INT64_MAX >> std::max(63 - dtype.bits + is_signed(dtype), 0);
  return {is_signed(dtype) ? -greatest - 1 : 0, greatest};
}

bool proves_fits(const Dim& size, DType dtype) {
  if (dtype == abstract::int64 || dtype == abstract::boolean) return true;
  const std::pair<int64_t, int64_t> range = range_of(dtype);
  return proves_less_equal(range.first, size) && proves_less_equal(size, range.second);
}

std::optional<KnownElements> fold_elements(const Application& call,
                                           const abstract::Tensor& result) {
  // Narrower integers than these wrap at everyday sizes.
  const DType dtype = result.dtype();
  const bool wide = dtype == abstract::int64 || dtype == abstract::int32;
  if (!(wide || dtype == abstract::boolean) || !result.can_track_elements()) return std::nullopt;
  if (call.operands.empty() || !has_constant_attributes(call)) return std::nullopt;
  std::vector<KnownElements> operands;
  for (const Value& operand : call.operands) {
    std::optional<KnownElements> elements = elements_of(operand);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }

  const Integers shape = *constants_of(result.shape());
  try {
    if (call.op.form == Form::kRearranging && call.builder.environment().evaluate) {
      return rearranged_elements(call, operands, shape);
    }
    if (call.op.symbolic) return elementwise_elements(call, operands, shape, dtype);
  } catch (const abstract::Error&) {
    // The expression overflows or is too large. The tensor operation has its own meaning for that.
  }
  return std::nullopt;
}

}  // namespace tenon::compiler
