// A `matmul` and the pointwise work on its result. The vendor's library has the products with many
// rows. A generated kernel has those with few, which only stream their right operand, and the
// integers. Quantised weights are unpacked as that kernel reads them, or else into workspace.
#include <algorithm>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kFewRows = 4;

class ProductPlanner {
 public:
  ProductPlanner(Planner& planner, const Node& matmul, const Node& root)
      : planner_(planner),
        flow_(planner.flow),
        matmul_(matmul),
        root_(root),
        a_(flow_.operand(matmul, 0)),
        b_(flow_.operand(matmul, 1)),
        sums_(flow_.result(matmul)),
        batch_(part(sums_.shape, 0, sums_.rank() - 2)),
        depth_(a_.shape.back()),
        columns_(sums_.shape.back()),
        b_layout_(planner.view(matmul.operands[1])),
        decoded_(find_decoded()),
        library_dtype_(choose_library_dtype()) {}

  void plan() {
    if (sums_.count() == 0) return;
    const Size generated = uses_generated_kernel();
    plan_generated(generated);
    if (generated != 1) plan_library(1 - generated);
  }

 private:
  // The [n, k] that b is the transpose of, if it is unpacked where it is read; or -1.
  int find_decoded() const {
    const Node* const transpose = flow_.made_by(matmul_.operands[1], "transpose");
    if (!transpose || b_layout_ || b_.rank() != 2 || transpose->integers("permutation")[0] != 1)
      return -1;
    const int source = transpose->operands[0];
    return is_decoding(flow_.nodes[flow_.tensors[source].producer]) ? source : -1;
  }

  // Operands are widened unless the library has their dtype, and the precision allows it for both.
  DType choose_library_dtype() const {
    const Abilities& abilities = planner_.abilities;
    const bool stays = std::ranges::count(abilities.gemm_dtypes, b_.dtype) &&
                       (a_.dtype == b_.dtype || b_.dtype == abilities.weight_dtype);
    return is_half(b_.dtype) && !stays ? ffi::float32 : b_.dtype;
  }

  bool b_runs_along_depth() const {
    return decoded_ >= 0 || (b_layout_ && b_layout_->strides[b_.rank() - 2] == 1);
  }

  Size uses_generated_kernel() const {
    if (!std::ranges::count(planner_.abilities.gemm_dtypes, library_dtype_)) return 1;
    const Size is_empty = at_most(depth_, 0);
    if (b_layout_ && b_layout_->strides.back() == 1 && !b_runs_along_depth()) return is_empty;
    Size rows = sums_.shape[sums_.rank() - 2];
    if (product(part(b_.shape, 0, b_.rank() - 2)) == 1) rows = rows * product(batch_);
    const Size has_few_rows = at_most(rows, kFewRows);
    return has_few_rows == 1 ? 1 : 1 - (1 - has_few_rows) * (1 - is_empty);
  }

  // Writes the root's element that corresponds to the product's at `flat`.
  void finish(Kernel& kernel, const std::string& flat, const std::string& sum) {
    const Index index = kernel.unravel(flat, flow_.result(root_).shape);
    kernel.provide(matmul_.results[0], index, sum);
    kernel.code("$[$] = $;", kernel.result(root_), index.flat,
                &root_ == &matmul_ ? sum : kernel.compute(root_, index));
  }

  void plan_generated(const Size& enabled) {
    if (enabled == 0) return;
    const int width = b_runs_along_depth() ? team_width(depth_, decoded_ >= 0 ? 32 : 12)
                                           : std::min(team_width(depth_, 64), 8);
    const Accumulator sum("add", sums_.dtype);
    Kernel kernel(planner_, sums_.count(), width);
    // Rows vary fastest where they share weights, which then come from memory once.
    kernel.code(
        b_runs_along_depth() && b_.rank() == 2 ? "const idx flat = task % $0 * $1 + task / $0;"
                                               : "const idx flat = task;",
        kernel.size(product(part(sums_.shape, 0, sums_.rank() - 1))), kernel.size(columns_));
    const Names axes = kernel.unravel("flat", sums_.shape).axes;
    const Index batch = kernel.ravel(part(axes, 0, batch_.size()), batch_);
    const auto factor = [&](int operand, const Names& last) {
      const FlowTensor& tensor = flow_.operand(matmul_, operand);
      const Names first =
          kernel.unbroadcast(batch, batch_, part(tensor.shape, 0, tensor.rank() - 2)).axes;
      return splice(
          "($)$", sum.type,
          widen(tensor.dtype, kernel.element(matmul_.operands[operand], join(first, last))));
    };
    // A lane takes neighbouring quantised weights, which share their bytes and their scale.
    const int run = decoded_ >= 0 ? 8 : 1;
    const Size turns = ceil_div(depth_, width * run);
    kernel.code(R"($0 total = 0;
                   #pragma unroll $1
                   for (idx turn = 0; turn < $2; ++turn) {
                     #pragma unroll
                     for (int j = 0; j < $3; ++j) {
                       const idx k = (turn * $4 + lane) * $3 + j;)",
                sum.type, run == 1 ? 12 : 2, kernel.size(turns), run, width);
    if (turns * (width * run) != depth_) kernel.code("if (k >= $) continue;", kernel.size(depth_));
    const std::string left = factor(0, {axes[batch_.size()], "k"});
    kernel.code("total += $ * $;\n}\n}", left, factor(1, {"k", axes.back()}));
    kernel.reduce("total", sum.type, sum.combine, width);
    kernel.code("if (!live || lane != 0) return;");
    finish(kernel, "flat", kernel.let(stored_type(sums_.dtype), sum.finish("total")));
    kernel.launch(enabled);
  }

  static ProductStep::Operand place(const View& view) {
    return {.buffer = view.buffer, .offset = view.offset * view.width()};
  }

  // The operand where it lies, if the library can read it there, and else a copy.
  ProductStep::Operand matrix(int id, const Size& enabled) {
    const FlowTensor& tensor = flow_.tensors[id];
    std::optional<View> layout = planner_.view(id);
    if (id == matmul_.operands[1] && decoded_ >= 0) {
      layout = permuted(plan_dense_copy(planner_, decoded_, library_dtype_, enabled), {1, 0});
    } else if (!layout || tensor.dtype != library_dtype_ ||
               (layout->strides.back() != 1 && layout->strides[tensor.rank() - 2] != 1)) {
      layout = plan_dense_copy(planner_, id, library_dtype_, enabled);
    }
    ProductStep::Operand operand = place(*layout);
    operand.strides.assign(sums_.rank() - tensor.rank(), 0);
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const Size is_stepped = axis < tensor.rank() - 2 ? at_most(2, tensor.shape[axis]) : 1;
      operand.strides.push_back(layout->strides[axis] * is_stepped);
    }
    return operand;
  }

  // Takes the work from `node` down to the product into the step's epilogue, if it all fits there.
  bool absorb(const Node& node, ProductStep& step) {
    if (&node == &matmul_) return true;
    const auto absorb_operand = [&](int i, ProductStep& into) {
      return !planner_.is_stored(node.operands[i]) &&
             absorb(flow_.nodes[flow_.operand(node, i).producer], into);
    };
    if (node.op == "reshape" || node.op == "copy") return absorb_operand(0, step);
    if (!planner_.abilities.has_gemm_epilogue || sums_.dtype == ffi::float64) return false;
    if (node.op != "add") return false;
    for (const int side : {0, 1}) {
      const FlowTensor& other = flow_.operand(node, side);
      const std::optional<View> layout = planner_.view(node.operands[side]);
      if (!layout || !layout->is_dense()) continue;
      const bool is_bias = other.count() == columns_ && other.rank() > 0 &&
                           other.shape.back() == columns_ &&
                           flow_.result(node).shape.back() == columns_;
      if (!is_bias && other.shape != flow_.result(node).shape) continue;
      ProductStep extended = step;
      ProductStep::Operand& addend = is_bias ? extended.bias : extended.residual;
      if (addend.buffer >= 0) continue;
      addend = place(*layout);
      if (!absorb_operand(1 - side, extended)) continue;
      step = std::move(extended);
      return true;
    }
    return false;
  }

  void plan_library(const Size& enabled) {
    const DType dtype = library_dtype_ == ffi::float32 ? ffi::float32 : sums_.dtype;
    ProductStep step{enabled * min(sums_.count(), 1), library_dtype_, dtype};
    step.result_shape = sums_.shape;
    step.depth = depth_;
    step.a = matrix(matmul_.operands[0], enabled);
    step.b = matrix(matmul_.operands[1], enabled);
    const bool is_whole = dtype == sums_.dtype && absorb(root_, step);
    const int sums = flow_.result(root_).dtype == dtype
                         ? planner_.storage(root_.results[0]).buffer
                         : planner_.add_scratch(dtype, sums_.count() * enabled);
    step.result = {.buffer = sums};
    planner_.add_product(std::move(step));
    if (is_whole) return;

    Kernel kernel(planner_, sums_.count());
    kernel.code("if (!live) return;");
    finish(kernel, "task",
           kernel.let(stored_type(sums_.dtype),
                      convert(dtype, sums_.dtype, kernel.pointer(sums, dtype) + "[task]")));
    kernel.launch(enabled);
  }

  Planner& planner_;
  const Dataflow& flow_;
  const Node &matmul_, &root_;
  const FlowTensor &a_, &b_, &sums_;
  const Sizes batch_;
  const Size depth_, columns_;
  const std::optional<View> b_layout_;
  const int decoded_;
  const DType library_dtype_;
};

}  // namespace

void plan_product(Planner& planner, const Node& matmul, const Node& root) {
  ProductPlanner(planner, matmul, root).plan();
}

}  // namespace tenon::gpu
