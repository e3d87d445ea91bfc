// One case: a small random program, the sizes at which it is called, and its data.
#pragma once

#include <map>

#include "compiler/ir/operation.h"
#include "runtime/conformance/random.h"
#include "tenon/plugins/abi.h"

namespace tenon::conformance {

using namespace compiler;

// The value of each symbol in one call.
using Sizes = std::map<std::string, Dim>;

Integers evaluate(const Shape& shape, const Sizes& sizes);

enum class Fill {
  kTame,      // Floats within ±2, and integers of any size.
  kSpiked,    // The same, with a few NaNs and infinities.
  kWild,      // Also zeros, halves, extremes, and magnitudes far from 1.
  kDivisor,   // Wild, but an integer is zero only in a faulty call.
  kSmall,     // Integers from a little below 0 to a little above the dtype's bits; floats are wild.
  kNearOne,   // So that a long product neither overflows nor vanishes.
  kTies,      // A few values, again and again.
  kPositive,  // Floats up to 2, whose sums do not cancel, so that a relative error shows.
  kOffset,    // A mean that dwarfs the spread.
  kMask,      // 0 or minus infinity.
  kIndex,     // Within a bound, of either sign, except in a faulty call.
};

class Draft : public Random {
 public:
  static constexpr int kCalls = 3;

  // `name` is the seed. `number` chooses how large the tensors are, and how symbolic.
  Draft(const Environment& environment, std::string name, DType dtype, int number);

  // Sizes of at least `least`, whose product is about this case's element count to the `power`.
  Shape shape(int rank, int least = 0, double power = 1);
  Shape any_shape(int least_rank = 0) { return shape(int(between(least_rank, 4))); }
  // Either the constant or a symbol that has that value in the first call.
  Dim size(int64_t planned, int64_t least = 0);
  // The value that a size has in the first call.
  int64_t planned(const Dim& dim) const { return evaluate({dim}, calls[0])[0]; }
  // A shape that broadcasts to `to`. Its last `kept` axes are the same.
  Shape narrowed(const Shape& to, int kept = 0);

  Value input(const Shape& shape, Fill fill = Fill::kTame) { return input(shape, fill, dtype); }
  Value input(const Shape& shape, Fill fill, DType of, const Dim& bound = 0);
  // Most often a constant, if the shape is one.
  Value weights(const Shape& shape, Fill fill = Fill::kTame) { return weights(shape, fill, dtype); }
  Value weights(const Shape& shape, Fill fill, DType of, const Dim& bound = 0);

  // Always a constant, whose elements are at most `largest` in magnitude.
  Value constant(const Integers& shape, Fill fill, double largest);
  // What is drawn from now on depends on the case's name and on `part`, and not on earlier draws.
  void reseed(std::string_view part);

  // A ref, for a custom operation to write.
  Value state(const Shape& shape);

  // The program as backends see it, in which a ref is a tensor.
  Program finish(const Values& results);
  // The elements of an input in one call.
  Constant data(ValueId input, int call) const;
  // Without symbols, a third call would add nothing.
  int call_count() const { return is_costly ? 1 : calls[0].empty() ? 2 : kCalls; }

  const std::string name;
  const DType dtype;
  const int number;
  Builder builder;
  Sizes calls[kCalls];
  bool is_costly = false;  // The oracle takes seconds over it, so it is called only once.
  bool is_sketch = false;  // It is only offered, and never run, so `constant` need not be random.

 private:
  struct Recipe {
    Shape shape;
    Fill fill;
    DType dtype;
    Dim bound;
    double factor = 1;
  };

  Dim symbol(const Integers& values);
  Constant generate(const Recipe& recipe, Random random, int call, bool faulty) const;

  Environment environment_;
  std::map<ValueId, Recipe> recipes_;
};

// All cases of one operation, or of one pattern of several. `draw` throws for a dtype that the
// operation does not take.
struct Family {
  std::string name;
  std::function<Values(Draft&)> draw;
  int costly_cases = 0;  // If not 0, only this many cases are tried, in float32.
  // `draw` gives only the start of a case, which grows by what the backend fuses. See growth.h.
  bool grows = false;
};

// One for each word of the vocabulary.
std::vector<Family> operation_families();
// Patterns that backends fuse.
std::vector<Family> fused_families();
// The layers from which cases grow.
std::vector<Family> growing_families();
Family custom_family(const Operation& op, const TenonOperation& declared);

// Parts of both kinds of family.
Value draw_matmul(Draft& draft, Fill fill);
Value draw_conv(Draft& draft, Fill fill);
Value draw_matmul_integer(Draft& draft);

}  // namespace tenon::conformance
