#include "compiler/numpy/promotion.h"

#include <algorithm>

#include "compiler/ir/folding.h"

namespace tenon::compiler::numpy {
namespace {

// Whether it is a number that int64 holds, and that this dtype of integers may not.
bool may_not_fit(const OperandType& operand, DType dtype) {
  if (!operand.type.is_weak || !is_integer(dtype) || dtype == abstract::uint64) return false;
  return !operand.integer || !proves_fits(*operand.integer, dtype);
}

}  // namespace

abstract::Promoted promoted(std::span<const OperandType> operands, Domain domain,
                            Literals literals) {
  if (operands.empty()) fail("at least one array is needed");
  abstract::Promoted type = operands[0].type;
  for (const OperandType& operand : operands) type = promote(type, operand.type);

  const auto is_weak = [](const OperandType& operand) { return operand.type.is_weak; };
  if (literals == Literals::kHost && std::ranges::all_of(operands, is_weak)) {
    const bool is_real = is_floating(type.dtype) || domain == Domain::kReal;
    return {.dtype = is_real ? abstract::float64 : abstract::int64, .is_weak = true};
  }
  if (literals == Literals::kHost && type.is_weak) {
    type = {.dtype = is_floating(type.dtype) ? abstract::float32 : abstract::int64};
  }

  const auto overflows = [&](const OperandType& operand) {
    return may_not_fit(operand, type.dtype);
  };
  if (domain == Domain::kReal && !is_floating(type.dtype)) type.dtype = abstract::float32;
  if (domain == Domain::kNumber && type.dtype == abstract::boolean) type.dtype = abstract::int8;
  if (domain == Domain::kComparison && std::ranges::any_of(operands, overflows))
    type.dtype = abstract::int64;
  return type;
}

}  // namespace tenon::compiler::numpy
