#include "compiler/numpy/einsum.h"

#include <algorithm>

#include "compiler/numpy/axes.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler::numpy {
namespace {

// A character for each axis. An ellipsis becomes the codes ... 3, 2, 1, which no letter has.
using Labels = std::string;

struct Factor {
  Value value;
  Labels labels;

  bool has(char label) const { return labels.find(label) != Labels::npos; }
  const Dim& size(char label) const { return value.dim(static_cast<int64_t>(labels.find(label))); }

  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(size(label));
    return shape;
  }

  Value arranged(const Labels& order) const {
    Integers permutation;
    for (const char label : order) permutation.push_back(static_cast<int64_t>(labels.find(label)));
    return transpose(value, permutation);
  }
};

constexpr std::string_view kEllipsis = "...";

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

Labels parse_labels(Labels term, int ellipsis_rank) {
  const size_t at = term.find(kEllipsis);
  if (at != Labels::npos) term.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(term, is_letter))
    fail("a term of the equation must be letters and at most one \"...\"");
  for (int code = 1; at != Labels::npos && code <= ellipsis_rank; ++code)
    term.insert(at, 1, static_cast<char>(code));
  return term;
}

// Takes the diagonal wherever a label repeats.
Factor without_repeats(Factor factor) {
  Labels distinct;
  for (const char label : factor.labels) {
    if (distinct.find(label) == Labels::npos) distinct += label;
  }
  if (distinct == factor.labels) return factor;
  Builder& builder = *factor.value.builder;
  Values indices;
  for (const char label : factor.labels) {
    builder.require(factor.value.dim(std::ssize(indices)), Relation::kEqual, factor.size(label),
                    "the axes of a diagonal differ in size");
    indices.push_back(positions(builder, factor.size(label),
                                static_cast<int64_t>(distinct.find(label)), std::ssize(distinct)));
  }
  return {gather(factor.value, indices, 0), distinct};
}

Factor summed_except(const Factor& factor, const Labels& needed) {
  Labels kept;
  Integers axes;
  for (int axis = 0; axis < factor.value.rank(); ++axis) {
    if (needed.find(factor.labels[axis]) == Labels::npos) {
      axes.push_back(axis);
    } else {
      kept += factor.labels[axis];
    }
  }
  return axes.empty() ? factor : Factor{squeeze(reduce_sum(factor.value, axes), axes), kept};
}

// The product of two factors, summed over the labels that are not `needed` later.
Factor contracted(Factor a, Factor b, const Labels& needed) {
  a = summed_except(a, b.labels + needed);
  b = summed_except(b, a.labels + needed);
  Labels batch, rows, inner, columns;
  for (const char label : a.labels)
    (!b.has(label) ? rows : needed.find(label) != Labels::npos ? batch : inner) += label;
  for (const char label : b.labels) {
    if (!a.has(label)) columns += label;
  }
  const Shape depth = broadcast_shapes(*a.value.builder, a.sizes(inner), b.sizes(inner));
  const auto matrices = [&](const Factor& factor, const Labels& order, const Shape& first,
                            const Shape& second) {
    const Value stretched =
        broadcast(factor.arranged(batch + order), joined({factor.sizes(batch), first, second}));
    return reshape(stretched,
                   joined({factor.sizes(batch), {element_count(first), element_count(second)}}));
  };
  const Value left = matrices(a, rows + inner, a.sizes(rows), depth);
  const Value right = matrices(b, inner + columns, depth, b.sizes(columns));
  const Value product = inner.empty() ? left * right : matmul(left, right);
  const Shape shape =
      joined({axes_of(product, 0, std::ssize(batch)), a.sizes(rows), b.sizes(columns)});
  return {reshape(product, shape), batch + rows + columns};
}

// Without an arrow, the result has the ellipsis and then, in order, the letters that occur once.
Labels implied_result(const std::string& inputs) {
  Labels once;
  for (const char label : inputs) {
    if (is_letter(label) && inputs.find(label) == inputs.rfind(label)) once += label;
  }
  std::ranges::sort(once);
  return Labels(kEllipsis) + once;
}

}  // namespace

Value einsum(std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    fail("the equation \"{}\" does not have one term for each of {} inputs", equation,
         operands.size());
  }
  std::vector<Factor> factors;
  int ellipsis_rank = 0;
  size_t start = 0;
  for (const Value& operand : operands) {
    const std::string term = inputs.substr(start, inputs.find(',', start) - start);
    start += term.size() + 1;
    const int rest = operand.rank() - static_cast<int>(parse_labels(term, 0).size());
    const Labels labels = parse_labels(term, rest);
    if (std::ssize(labels) != operand.rank())
      fail("the term \"{}\" does not fit {}", term, operand.tensor().str());
    ellipsis_rank = std::max(ellipsis_rank, rest);
    factors.push_back(without_repeats({operand, labels}));
  }

  const Labels result = parse_labels(
      arrow == Labels::npos ? implied_result(inputs) : equation.substr(arrow + 2), ellipsis_rank);
  for (const char label : result) {
    const bool is_given =
        std::ranges::any_of(factors, [&](const Factor& factor) { return factor.has(label); });
    if (!is_given || std::ranges::count(result, label) > 1)
      fail("the result's \"{}\" is repeated, or in no input", label);
  }
  // Narrow floats are rounded once, so only a single product or a single sum is left narrow.
  const auto is_summed_alone = [&](char label) {
    const auto has = [&](const Factor& factor) { return factor.has(label); };
    return result.find(label) == Labels::npos && std::ranges::count_if(factors, has) == 1;
  };
  const DType dtype = common_dtype(operands, Takes::kAny);
  if (factors.size() > 2 ||
      (factors.size() == 2 &&
       std::ranges::any_of(factors[0].labels + factors[1].labels, is_summed_alone))) {
    for (Factor& factor : factors) factor.value = widened(factor.value);
  }
  Factor total = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels needed = result;
    for (size_t later = i + 1; later < factors.size(); ++later) needed += factors[later].labels;
    total = contracted(total, factors[i], needed);
  }
  return convert(summed_except(total, result).arranged(result), dtype);
}

}  // namespace tenon::compiler::numpy
