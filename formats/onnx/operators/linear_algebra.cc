// Products of matrices, and determinants.
#include "compiler/numpy/einsum.h"
#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

Value times(Value x, double factor) {
  if (factor == 1) return x;
  return is_integer(x.dtype()) ? convert(convert(x, abstract::float64) * factor, x.dtype())
                               : x * factor;
}

Value gemm(const Node& node) {
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  // A narrow product may overflow, where it would fit once it is scaled.
  const auto operand = [&](size_t input) {
    return alpha == 1 && beta == 1 ? node[input] : widened(node[input]);
  };
  const auto matrix = [&](size_t input, std::string_view transposed) {
    const Value x = operand(input);
    return node.integer(transposed, 0) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  if (node.opset < 29) require_rank(node[0], 2, "A");
  require_rank(node[1], 2, "B");
  const Value a = matrix(0, "transA");
  Value y = times(matrix_product(a, matrix(1, "transB")), alpha);
  if (node.has(2) && beta != 0) {
    require_broadcasts(node.builder, node[2].shape(), y.shape());
    y = y + times(operand(2), beta);
  }
  return convert(y, node[0].dtype());
}

// Matrices [count, n, n], each with its row `best` and the row `k` exchanged.
Value with_rows_swapped(Value matrices, Value k, Value best) {
  Builder& builder = *k.builder;
  const Value row = positions(builder, matrices.dim(1), 1, 2);
  const Value swapped = select(equal(row, k), best, select(equal(row, best), k, row));
  return gather(matrices, {positions(builder, matrices.dim(0), 0, 2), swapped}, 0);
}

// One step of Gaussian elimination with complete pivoting. It leaves the matrices transposed, which
// does not change their determinants.
Values eliminate(const Values& given) {
  const Value product = given[1], k = given[2];
  Value matrices = given[0];
  Builder& builder = *k.builder;
  const Dim& n = given[0].dim(1);
  const Value row = positions(builder, n, 1, 2), zero = scalar_like(matrices, 0);
  const Value is_done = less(positions(builder, n, 0, 2), k) | less(row, k);
  const Value best = argmax(as_matrix(select(is_done, zero - 1, abs(matrices)), 1), 1);
  const Value best_row = best / size(builder, n), best_column = rem(best, size(builder, n));
  matrices = transpose(with_rows_swapped(matrices, k, best_row), {0, 2, 1});
  matrices = with_rows_swapped(matrices, k, best_column);

  const Value pivot_row = gather(matrices, {k}, 1);
  const Value pivot = unsqueeze(gather(pivot_row, {k}, 1), {1});
  const Value multiples = gather(matrices, {k}, 2) / select(equal(pivot, zero), zero + 1, pivot);
  const Value below = unsqueeze(select(greater(row, k), multiples, zero), {2});
  return {matrices - below * unsqueeze(pivot_row, {1}),
          product * select(equal(best_row, k) ^ equal(best_column, k), -pivot, pivot)};
}

// The last 2 by 2 block is expanded, and not eliminated. Then a pivot is zero only if the rank is
// three short, where the first and second derivatives are zero too, so both are always right.
Value determinant(Value x, const Node& node) {
  Builder& builder = node.builder;
  require_least_rank(x, 2, "the input");
  builder.require(x.dim(-2), Relation::kEqual, x.dim(-1), "the matrices must be square");
  const Shape batch = axes_of(x, 0, x.rank() - 2);
  const Dim& given = x.dim(-1);
  const Dim count = element_count(batch), n = max(given, 2);
  Value matrices = reshape(x, {count, given, given});
  if (n != given) {  // A smaller matrix goes into the corner of an identity.
    const Value row = positions(builder, n, 0, 2);
    const Value is_one = equal(row, iota(builder, n)) & less_equal(size(builder, given), row);
    matrices = pad(matrices, scalar_like(x, 0), {0, 0, 0}, {0, n - given, n - given});
    matrices = matrices + convert(is_one, x.dtype());
  }
  const Values initial{matrices, full(builder, {count, 1}, 1, x.dtype())};
  const Values last = scan(builder, n - 2, initial, {iota(builder, n - 2)}, false, eliminate);
  const auto corner = [&](int i, int j) { return pick(pick(last[0], 1, i - 2), 1, j - 2); };
  const Value block = corner(0, 0) * corner(1, 1) - corner(0, 1) * corner(1, 0);
  return reshape(squeeze(last[1], {1}) * block, batch);
}

Value einsum_node(const Node& node) {
  Values operands;
  for (size_t i = 0; i < node.inputs().size(); ++i) operands.push_back(node[i]);
  return einsum(node.text("equation"), operands);
}

constexpr Operator kLinearAlgebra[] = {
    {"Det", widely<determinant>},
    {"Einsum", einsum_node},
    {"Gemm", gemm},
    {"MatMul", +[](const Node& node) { return matrix_product(node[0], node[1]); }},
};

}  // namespace

Family linear_algebra_operators() { return kLinearAlgebra; }

}  // namespace tenon::formats::onnx
