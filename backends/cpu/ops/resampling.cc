// `resample`: weighted sums of positions along one axis.
#include <algorithm>

#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// Along the innermost axis, this many rows are transposed so that each has a lane.
constexpr int64_t kTransposedRows = 16;
constexpr int64_t kResampledAtOnce = 256;

struct ResamplingStep {
  // A thread's scratch memory holds transposed results, and then transposed rows of x.
  Size scratch_bytes() const {
    const Size rows = at_most(x.shape[2], 1) * at_most(2, x.shape[0]) * kTransposedRows;
    return (x.shape[1] + kResampledAtOnce) * rows * sizeof(float);
  }

  void operator()(const Frame& frame) const {
    const Blend all{.x = frame.data<float>(x),
                    .pitch = frame(x.strides[1]),
                    .extent = frame(x.shape[1]),
                    .indices = frame.lines(indices),
                    .weights = frame.lines(weights),
                    .rows = frame(indices.shape[0]),
                    .terms = frame(indices.shape[1]),
                    .length = frame(x.shape[2]),
                    .out = frame.data<float>(result),
                    .out_pitch = frame(result.strides[1])};
    if (all.length == 0) return;
    const bool transposes = all.length == 1 && frame(x.shape[0]) > 1;
    transposes ? run_transposed(frame, all) : run_on_rows(frame, all);
  }

  static Blend some_rows(Blend job, int64_t first, int64_t count) {
    job.indices.data += first * job.indices.row;
    job.weights.data += first * job.weights.row;
    job.out += first * job.out_pitch;
    job.rows = std::min(count, job.rows - first);
    return job;
  }

  void run_on_rows(const Frame& frame, const Blend& all) const {
    const int64_t rows = std::min(divide_up(8192, all.length), kResampledAtOnce);
    const int64_t pieces = divide_up(all.rows, rows);
    const int64_t nanoseconds = std::min(rows, all.rows) * (all.terms + 2) * (1 + all.length / 32);
    frame.team.for_each(frame(x.shape[0]) * pieces, nanoseconds, [&](int64_t task) {
      Blend job = some_rows(all, task % pieces * rows, rows);
      job.x += task / pieces * frame(x.strides[0]);
      job.out += task / pieces * frame(result.strides[0]);
      frame.kernels.blend(job);
    });
  }

  void run_transposed(const Frame& frame, const Blend& all) const {
    constexpr int64_t kLine = kTransposedRows * sizeof(float);
    const int64_t outer = frame(x.shape[0]), pieces = divide_up(all.rows, kResampledAtOnce);
    const int64_t from_step = frame(x.strides[0]) * 4, to_step = frame(result.strides[0]) * 4;
    const int64_t nanoseconds = std::min(all.rows, kResampledAtOnce) * (all.terms + 4);
    frame.team.run(divide_up(outer, kTransposedRows) * pieces, nanoseconds, [&](Share& share) {
      float* const results = frame.scratch(share);
      float* const sources = results + kResampledAtOnce * kTransposedRows;
      int64_t transposed = -1;
      for (int64_t task; share.take(task);) {
        const int64_t first = task / pieces * kTransposedRows;
        Blend job = some_rows(all, task % pieces * kResampledAtOnce, kResampledAtOnce);
        job.length = std::min(kTransposedRows, outer - first);
        if (transposed != first) {
          copy_lines(frame.kernels, {reinterpret_cast<char*>(sources), kLine, 4},
                     {frame.data(x) + first * from_step, all.pitch * 4, from_step}, all.extent,
                     job.length, 4);
        }
        transposed = first;
        const Lines to{reinterpret_cast<char*>(job.out) + first * to_step, to_step,
                       all.out_pitch * 4};
        job.x = sources;
        job.out = results;
        job.pitch = job.out_pitch = kTransposedRows;
        frame.kernels.blend(job);
        copy_lines(frame.kernels, to, {reinterpret_cast<char*>(results), 4, kLine}, job.length,
                   job.rows, 4);
      }
    });
  }

  View x, result;  // [outer, positions, inner], with consecutive elements on the last axis.
  View indices, weights;
};

// The result lies in memory as x does. But if it will be wanted otherwise, perhaps after its other
// axes have been resampled, and it grows, then x is transposed while it is still small.
Axes resampled_order(Lowering& lowering, const Node& node) {
  const Graph& graph = lowering.graph;
  const Node* last = &node;
  for (const Node* next; (next = graph.only_consumer(last->results[0])) && next->op == node.op;) {
    last = next;
  }
  const View& x = lowering.operand(node, 0);
  const plugins::Value& result = graph.result(*last);
  const bool grows = product(lowering.result_shape(*last)).guess() > x.count().guess();
  return result.output >= 0 && grows ? row_major(x.rank()) : memory_order(x);
}

void lower_resample(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const View given = lowering.computed(lowering.operand(node, 0));
  const Axes order = resampled_order(lowering, node);
  const size_t axis = std::ranges::find(order, node.integer("axis")) - order.begin();
  const auto around_axis = [&](const View& ordered) {
    const std::span<const Size> shape = ordered.shape;
    return *reshaped(ordered,
                     {product(shape.first(axis)), shape[axis], product(shape.subspan(axis + 1))});
  };
  const View result = lowering.allocate_result(node, ffi::float32, order);
  const ResamplingStep step{.x = around_axis(dense(plan, permuted(given, order))),
                            .result = around_axis(permuted(result, order)),
                            .indices = lowering.operand(node, 1),
                            .weights = lowering.computed(lowering.operand(node, 2))};
  plan.add(node.op, {step.x, result, step.indices, step.weights}, step, step.scratch_bytes());
}

constexpr Operation kResamplingOperations[] = {
    {.name = "resample", .lower = lower_resample, .decline = unless_float},
};

}  // namespace

Operations resampling_operations() { return kResamplingOperations; }

}  // namespace tenon::cpu
