// The dtype in which a function of several operands is done.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/builder.h"
#include "tenon/abstract/promotion.h"

namespace tenon::compiler::numpy {

// What a function needs of its operands' common dtype.
enum class Domain {
  kAny,
  kNumber,      // Bools count as int8.
  kReal,        // Bools and integers count as float32.
  kComparison,  // A number is compared with integers by its value, even if they cannot hold it.
};

// What the language in which a program is written makes of its plain numbers, which are weak.
enum class Literals {
  // Python's and C++'s. Alone they are combined in 64 bits, so that 1 / 3.0 loses nothing beside a
  // float64, and beside a tensor they give a tensor.
  kHost,
  // Those of `.tn`, which are f32 and i64. A weak result stays weak.
  kText,
};

struct OperandType {
  abstract::Promoted type;
  std::optional<int64_t> integer = {};  // The value of a literal, if it is one known integer.
};

abstract::Promoted promoted(std::span<const OperandType> operands, Domain domain,
                            Literals literals);

}  // namespace tenon::compiler::numpy
