// Matrix products: of floats, with quantised weights, and of bytes.
#include <algorithm>

#include "backends/cpu/ops/general_product.h"
#include "backends/cpu/ops/left_operands.h"
#include "backends/cpu/ops/product.h"

namespace tenon::cpu {
namespace {

// A side of the weights below which rounding them would gain too little.
constexpr int64_t kLeastRoundedSide = 64;

struct MatmulStep {
  void operator()(const Frame& frame) const {
    const Nest nest = batches.nest(frame);
    const Product::Call call(product, frame);
    const int64_t rows = frame(a.shape.end()[-2]), a_pitch = frame.lines(a).row;
    const Tiling tiling(frame, nest.size(), rows, frame(columns), call.words(frame(depth)));
    frame.team.run(tiling.tasks, tiling.nanoseconds, [&](Share& share) {
      for (int64_t task; share.take(task);) {
        const Patch patch = tiling[task];
        char* operands[2] = {nest.data[0], nest.data[1]};
        nest.advance(patch.batch, nest.rank, operands);
        call.run(patch,
                 {.left = {.a = operands[0] + patch.row * a_pitch, .a_pitch = a_pitch},
                  .depth = frame(depth),
                  .right = operands[1],
                  .first_row = patch.batch * rows},
                 frame.scratch(share));
      }
    });
  }

  View a;
  Size depth, columns;
  Product product;
  Walk batches;
};

// `a` is [..., rows, depth] as the format reads it, and any leading axes are the weights' too.
void add_product(Lowering& lowering, const Node& node, const View& a, Weights weights,
                 std::optional<ZeroPointViews> zeros = {}) {
  const int leading = a.rank() - 2;
  Walk batches({axes_of(a, 0, leading), axes_of(weights.view, 0, leading)});
  Epilogue epilogue(lowering, node, row_major(lowering.graph.result(node).rank()));
  const MatmulStep step{.a = a,
                        .depth = lowering.operand(node, 0).shape.back(),
                        .columns = lowering.result_shape(node).back(),
                        .product = {std::move(weights), std::move(epilogue), std::move(zeros)},
                        .batches = std::move(batches)};
  std::vector<View> uses = step.product.uses();
  uses.push_back(a);
  lowering.plan.add(step.product.kind("matmul"), uses, step, step.product.scratch_bytes());
}

// Whether all the matrices of the left operand are multiplied by the same one.
bool is_one_matrix(const View& b) { return product(std::span(b.shape).first(b.rank() - 2)) == 1; }

View as_filters(const View& b) {
  return broadcast(axes_of(b, b.rank() - 2, b.rank()), {1, 1, b.shape.end()[-2], b.shape.back()});
}

// With the leading axes of the result.
View batched(Lowering& lowering, const Node& node, const View& x) {
  Shape shape = lowering.result_shape(node);
  std::copy(x.shape.end() - 2, x.shape.end(), shape.end() - 2);
  return broadcast(x, shape);
}

const ProductFormat& block_format(const Kernels& kernels, bool may_round_left) {
  return may_round_left && kernels.multiply_levels ? kLevels : kFloatsByNarrow;
}

Weights layer_weights(Lowering& lowering, const View& b, DType dtype) {
  const Precision precision = lowering.plan.engine().precision;
  const bool is_constant = lowering.plan.constant_data(b);
  const auto is_large = [](Size side) {
    return side.constant().value_or(INT64_MAX) >= kLeastRoundedSide;
  };
  if (!is_large(b.shape[2]) || !is_large(b.shape[3])) return weights_in(lowering, kFloats, b);
  if (is_constant && precision == Precision::kInt8) {
    return rounded_weights(lowering, block_format(lowering.plan.kernels(), true), b);
  }
  if (lowering.multiplies_in_bfloat16(dtype)) return weights_in(lowering, kBfloats, b);
  if (is_constant && is_narrow_float(b.dtype)) return half_weights(lowering, b, b.dtype);
  if (is_constant && precision == Precision::kBfloat16) {
    return half_weights(lowering, b, ffi::bfloat16);
  }
  return weights_in(lowering, kFloats, b);
}

void lower_matmul(Lowering& lowering, const Node& node) {
  const DType dtype = lowering.graph.result(node).dtype;
  const View &a = lowering.operand(node, 0), &b = lowering.operand(node, 1);
  if (computed_dtype(dtype) != ffi::float32) return lower_general_product(lowering, node);
  if (is_one_matrix(b)) {
    const Weights weights = layer_weights(lowering, as_filters(b), dtype);
    return add_product(lowering, node, left_for(lowering, weights, as_rows(lowering.plan, a)),
                       weights);
  }
  const Weights weights{.format = &kFloats, .view = batched(lowering, node, b)};
  add_product(lowering, node, batched(lowering, node, left_for(lowering, weights, a)), weights);
}

const char* decline_matmul(const Graph& graph, const Node& node) {
  return element_of(graph.result(node).dtype) ? nullptr : "no kernel for this dtype";
}

void lower_matmul_quantized(Lowering& lowering, const Node& node) {
  const bool may_round =
      node.op == "matmul_quantized_int8" || lowering.plan.engine().precision == Precision::kInt8;
  const Weights weights =
      quantized_weights(lowering, block_format(lowering.plan.kernels(), may_round), node);
  const View a = as_rows(lowering.plan, lowering.operand(node, 0));
  add_product(lowering, node, left_for(lowering, weights, a), weights);
}

const char* decline_matmul_quantized(const Graph& graph, const Node& node) {
  for (const int i : {1, 2, 3}) {
    if (!graph.operand(node, i).constant) return "its kernel is for constant weights";
  }
  const plugins::Shape& shape = graph.operand(node, 1).shape;
  if (shape[0].value * shape[1].value * shape[2].value == 0 || shape[2].value % 4 != 0) {
    return "its kernel is for blocks of whole 32-bit words";
  }
  return unless_float(graph, node);
}

void lower_matmul_blocks(Lowering& lowering, const Node& node) {
  const bool may_round = lowering.plan.engine().precision == Precision::kInt8;
  const Weights weights =
      gguf_weights(lowering, block_format(lowering.plan.kernels(), may_round), node);
  const View a = as_rows(lowering.plan, lowering.operand(node, 0));
  add_product(lowering, node, left_for(lowering, weights, a), weights);
}

const char* decline_matmul_blocks(const Graph& graph, const Node& node) {
  const plugins::Value& blocks = graph.operand(node, 1);
  if (!blocks.constant) return "its kernel is for constant weights";
  return blocks.shape[0].value * blocks.shape[1].value == 0 ? "there are no weights" : nullptr;
}

void lower_matmul_integer(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const ProductFormat& format = byte_format(plan.kernels());
  const View& b = lowering.operand(node, 1);
  const ByteOperand a =
      byte_operand(lowering, lowering.operand(node, 0), lowering.operand(node, 2), format.left);

  Shape rows = lowering.result_shape(node);
  const Size columns = std::exchange(rows.back(), 1);
  ZeroPointViews zeros{.left = reshape(plan, broadcast(a.zero, rows), {product(rows)})};
  if (const std::optional<View> zero = packed_zero(lowering, lowering.operand(node, 3))) {
    zeros.right = broadcast(reshape(plan, *zero, {zero->count()}), {columns});
  }
  if (is_one_matrix(b)) {
    const View left = lowering.staged(as_rows(plan, a.levels), format.left, format.per_word);
    return add_product(lowering, node, left, weights_in(lowering, format, as_filters(b)), zeros);
  }
  const View left = lowering.staged(a.levels, format.left, format.per_word);
  const Weights weights{
      .format = &format, .view = batched(lowering, node, b), .is_unsigned = b.dtype == ffi::uint8};
  add_product(lowering, node, batched(lowering, node, left), weights, zeros);
}

const char* decline_matmul_integer(const Graph& graph, const Node& node) {
  const plugins::Shape &left = graph.operand(node, 2).shape, &right = graph.operand(node, 3).shape;
  const bool is_per_row = left.empty() || left.back() == 1;
  const bool is_per_column =
      right.empty() ||
      std::all_of(right.begin(), right.end() - 1, [](plugins::Dim dim) { return dim == 1; });
  return is_per_row && is_per_column ? nullptr
                                     : "its kernel is for one zero point in each row and column";
}

constexpr Operation kMatmulOperations[] = {
    {.name = "matmul",
     .lower = lower_matmul,
     .decline = decline_matmul,
     .strided_operands = 0b10,
     .has_epilogue = true},
    {.name = "matmul_narrow",
     .lower = lower_matmul,
     .strided_operands = 0b10,
     .has_epilogue = true},
    {.name = "matmul_quantized",
     .lower = lower_matmul_quantized,
     .decline = decline_matmul_quantized,
     .has_epilogue = true},
    {.name = "matmul_quantized_int8",
     .lower = lower_matmul_quantized,
     .decline = decline_matmul_quantized,
     .has_epilogue = true},
    {.name = "matmul_blocks",
     .lower = lower_matmul_blocks,
     .decline = decline_matmul_blocks,
     .has_epilogue = true},
    {.name = "matmul_integer",
     .lower = lower_matmul_integer,
     .decline = decline_matmul_integer,
     .has_epilogue = true},
};

}  // namespace

Operations matmul_operations() { return kMatmulOperations; }

}  // namespace tenon::cpu
