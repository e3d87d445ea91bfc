#include "backends/cpu/sizes.h"

#include <algorithm>
#include <numeric>

namespace tenon::cpu {

namespace {

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) refuse_overflow();
  return a;
}

}  // namespace

void refuse_overflow() {
  throw ffi::Error("MemoryError", "the size of a tensor overflows 63 bits");
}

Sizes::Sizes() : variables_{{{Rule::kOne}, 1}} {}

Size Sizes::define(Formula formula, double guess) {
  const auto [found, is_new] = known_.emplace(formula, variables_.size());
  if (is_new) variables_.push_back({formula, guess});
  return {1, found->second};
}

Size Sizes::of(plugins::Dim dim) {
  return dim.is_constant() ? dim.value : define({Rule::kSymbol, dim.symbol}, 32);
}

Shape Sizes::of(std::span<const plugins::Dim> dims) {
  Shape shape;
  for (const plugins::Dim dim : dims) shape.push_back(of(dim));
  return shape;
}

// The guess falls from axis to axis, as in a dense tensor.
Size Sizes::input_stride(int input, int axis) {
  return define({Rule::kInputStride, input, axis}, 64 - axis);
}

void Sizes::collect_factors(int variable, std::vector<int>& factors) const {
  for (; variables_[variable].formula.rule == Rule::kProduct;
       variable = variables_[variable].formula.a.variable) {
    factors.push_back(variables_[variable].formula.b.variable);
  }
  if (variable != 0) factors.push_back(variable);
}

// Factors are multiplied in one order, so that equal products are one variable.
Size Sizes::product(Size a, Size b) {
  std::vector<int> factors;
  collect_factors(a.variable, factors);
  collect_factors(b.variable, factors);
  std::ranges::sort(factors);
  Size total = 1;
  for (const int variable : factors) {
    const Size next(1, variable);
    total = total == 1 ? next : define({Rule::kProduct, total, next}, guess(total) * guess(next));
  }
  return total * a.factor * b.factor;
}

Size Sizes::product(std::span<const Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         [&](Size a, Size b) { return product(a, b); });
}

Size Sizes::sum(Size a, Size b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  if (a.variable == b.variable) return {checked_sum(a.factor, b.factor), a.variable};
  return define({Rule::kSum, std::min(a, b), std::max(a, b)}, guess(a) + guess(b));
}

Size Sizes::max(Size a, Size b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  if (a.variable == b.variable) return std::max(a, b);
  return define({Rule::kMax, std::min(a, b), std::max(a, b)}, std::max(guess(a), guess(b)));
}

Size Sizes::round_up(Size size, int64_t multiple) {
  if (size.factor % multiple == 0) return size;
  if (size.is_constant()) return checked_sum(size.factor, multiple - 1) / multiple * multiple;
  return define({Rule::kRoundUp, size, multiple}, guess(size));
}

Size Sizes::advances(Size extent) {
  return extent.is_constant() ? Size(extent != 1) : define({Rule::kAdvances, extent}, 1);
}

void Sizes::evaluate(const plugins::Call& call, int64_t* values) const {
  values[0] = 1;
  for (size_t i = 1; i < variables_.size(); ++i) {
    const Formula& formula = variables_[i].formula;
    const int64_t a = checked_product(formula.a.factor, values[formula.a.variable]),
                  b = checked_product(formula.b.factor, values[formula.b.variable]);
    switch (formula.rule) {
      case Rule::kOne:
        break;
      case Rule::kSymbol:
        values[i] = call.raw().symbols[a];
        break;
      case Rule::kInputStride:
        values[i] = call.input(static_cast<int>(a)).dl_tensor().strides[b];
        break;
      case Rule::kProduct:
        values[i] = checked_product(a, b);
        break;
      case Rule::kSum:
        values[i] = checked_sum(a, b);
        break;
      case Rule::kMax:
        values[i] = std::max(a, b);
        break;
      case Rule::kRoundUp:
        values[i] = checked_sum(a, b - 1) / b * b;
        break;
      case Rule::kAdvances:
        values[i] = a != 1;
        break;
    }
  }
}

}  // namespace tenon::cpu
