#include "compiler/ops/control.h"
#include "formats/onnx/einsum.h"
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
  const auto matrix = [&](size_t input, std::string_view transposed) {
    require_rank(node[input], 2, input == 0 ? "A" : "B");
    return node.integer(transposed, 0) ? transpose(node[input], {1, 0}) : node[input];
  };
  const Value a = matrix(0, "transA");
  const Value product = times(matmul(a, matrix(1, "transB")), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  if (!node.has(2) || beta == 0) return product;
  require_broadcasts(node.builder, node[2].shape(), product.shape());
  return product + times(node[2], beta);
}

// One column of Gaussian elimination with partial pivoting, on matrices [count, n, n].
Values eliminate(const Values& given) {
  const Value product = given[1], k = given[2];
  Value matrices = given[0];
  Builder& builder = *k.builder;
  const Value row = positions(builder, matrices.dim(1), 1, 2), zero = scalar_like(matrices, 0);
  const Value best = argmax(select(less(row, k), zero - 1, abs(gather(matrices, {k}, 2))), 1);
  const Value swapped = select(equal(row, k), best, select(equal(row, best), k, row));
  matrices = gather(matrices, {positions(builder, matrices.dim(0), 0, 2), swapped}, 0);

  const Value pivot_row = gather(matrices, {k}, 1),
              pivot = unsqueeze(gather(pivot_row, {k}, 1), {1});
  const Value multiples = gather(matrices, {k}, 2) / select(equal(pivot, zero), zero + 1, pivot);
  const Value below = unsqueeze(select(greater(row, k), multiples, zero), {2});
  return {matrices - below * unsqueeze(pivot_row, {1}),
          product * select(equal(best, k), pivot, -pivot)};
}

Value determinant(Value x, const Node& node) {
  require_least_rank(x, 2, "the input");
  const Dim& n = x.dim(-1);
  node.builder.require(x.dim(-2), Relation::kEqual, n, "the matrices must be square");
  const Shape batch = axes_of(x, 0, x.rank() - 2);
  if (n == 0) return full(node.builder, batch, 1, x.dtype());
  const Dim count = element_count(batch);
  const Values initial{reshape(x, {count, n, n}), full(node.builder, {count, 1}, 1, x.dtype())};
  return reshape(scan(node.builder, n, initial, {iota(node.builder, n)}, false, eliminate)[1],
                 batch);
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
