// matmul, with float or quantised weights.
#include <algorithm>

#include "backends/cpu/product.h"

namespace tenon::cpu {
namespace {

// `a` is [..., rows, depth] with dense rows, and any leading axes are those of the weights too.
void add_product(Lowering& lowering, const Node& node, const Tensor& a, Weights weights) {
  const int rank = a.rank();
  const Product product(std::move(weights),
                        Epilogue(lowering, node, row_major(lowering.graph.result(node).rank())));
  std::vector<Tensor> uses = product.uses();
  uses.push_back(a);
  const Walk batches(lowering.sizes,
                     {axes_of(a, 0, rank - 2), axes_of(product.weights().tensor, 0, rank - 2)});
  lowering.plan.add(
      uses,
      [=, columns = lowering.result_shape(node).back()](const Frame& frame) {
        const Nest nest = batches.nest(frame);
        const int64_t rows = frame(a.shape[rank - 2]);
        PanelProduct left{.depth = frame(a.shape.back()), .a_pitch = frame(a.strides[rank - 2])};
        const Tiling tiling(frame, nest.size(), rows, frame(columns), left.depth);
        frame.team.run(tiling.tasks, tiling.nanoseconds, [&](Share& share) {
          PanelProduct own = left;
          for (int64_t task; share.take(task);) {
            const Patch patch = tiling[task];
            char* operands[2] = {nest.data[0], nest.data[1]};
            nest.advance(patch.batch, nest.rank, operands);
            own.a = reinterpret_cast<const float*>(operands[0]) + patch.row * left.a_pitch;
            product.run(frame, patch, own, operands[1], patch.batch * rows, 0,
                        frame.scratch(share));
          }
        });
      },
      product.scratch_bytes());
}

void lower_matmul(Lowering& lowering, const Node& node) {
  Tensor a = lowering.operand(node, 0), b = lowering.operand(node, 1);
  const Shape matrix(b.shape.end() - 2, b.shape.end());
  if (lowering.sizes.product(std::span(b.shape).first(b.rank() - 2)) == 1) {
    b = broadcast(lowering.sizes, axes_of(b, b.rank() - 2, b.rank()), {1, 1, matrix[0], matrix[1]});
    return add_product(lowering, node, as_rows(lowering.plan, a), float_weights(lowering, b, true));
  }
  const auto batched = [&](const Tensor& x) {
    Shape shape = lowering.result_shape(node);
    std::copy(x.shape.end() - 2, x.shape.end(), shape.end() - 2);
    return broadcast(lowering.sizes, x, shape);
  };
  a = batched(a.has_unit_stride(a.rank() - 1) ? a : copied(lowering.plan, a));
  add_product(lowering, node, a, {Weights::Form::kStrided, batched(b)});
}

void lower_matmul_quantized(Lowering& lowering, const Node& node) {
  add_product(lowering, node, as_rows(lowering.plan, lowering.operand(node, 0)),
              quantized_weights(lowering, node));
}

const char* decline_matmul_quantized(const Graph& graph, const Node& node) {
  for (const int i : {1, 2, 3}) {
    if (!graph.operand(node, i).constant) return "its kernel is for constant weights";
  }
  const plugins::Shape& shape = graph.operand(node, 1).shape;
  if (shape[1].value * shape[2].value == 0 || shape[2].value % 4 != 0)
    return "its kernel is for blocks of whole 32-bit words";
  return unless_float32(graph, node);
}

constexpr Operation kMatmulOperations[] = {
    {"matmul", lower_matmul, unless_float32, 2, true},
    {"matmul_quantized", lower_matmul_quantized, decline_matmul_quantized, 0, true},
};

}  // namespace

Operations matmul_operations() { return kMatmulOperations; }

}  // namespace tenon::cpu
