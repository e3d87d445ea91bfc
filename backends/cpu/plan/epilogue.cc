#include "backends/cpu/plan/epilogue.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/stages.h"

namespace tenon::cpu {

Epilogue::Epilogue(Lowering& lowering, const Node& node, const Axes& order) {
  const Graph& graph = lowering.graph;
  const Shape shape = lowering.result_shape(node);
  Shape ordered;
  for (const int axis : order) ordered.push_back(shape[axis]);
  const Shape flat = {product(std::span(ordered).first(ordered.size() - 1)), ordered.back()};
  const AsMatrix as_matrix = [&](const View& x) {
    return reshaped(permuted(broadcast(x, shape), order), flat);
  };

  std::vector<int> nodes(lowering.group_of(node).begin(), lowering.group_of(node).end());
  std::erase(nodes, graph.index_of(node));
  const bool fits = std::ranges::all_of(outside_values(graph, nodes), [&](int value) {
    if (value == node.results[0]) return true;
    const View& x = lowering.view(value);
    const bool is_widened = is_narrow_float(x.dtype) && is_small_constant(lowering.plan, x);
    return as_matrix(is_widened ? lowering.computed(x) : x) && as_matrix(x);
  });
  Staging staging{.last = &node};
  if (fits && !nodes.empty()) staging = find_stages(lowering, node, std::move(nodes), as_matrix);
  stages_ = std::move(staging.stages);

  const Node& last = *staging.last;
  const bool is_final = lowering.is_stored(last);
  const DType dtype =
      is_final ? lowering.wanted_dtype(last) : computed_dtype(graph.result(last).dtype);
  // The chain works in place if it can.
  const Node& root = staging.rest.empty() ? last : graph.nodes[staging.rest.back()];
  const bool is_in_place = lowering.is_stored(root) && lowering.wanted_dtype(root) == dtype;
  std::optional<View> part =
      is_in_place ? lowering.part_of_concat(root, dtype, order) : std::nullopt;
  if (part && !as_matrix(*part)) part.reset();
  const View staged =
      part ? *part : lowering.plan.allocate(dtype, lowering.result_shape(last), order);
  lowering.define_as_stored(last, staged);
  target_ = *as_matrix(staged);
  stored_zero_ = merge_stages(lowering.plan, stages_, dtype);
  if (staging.rest.empty()) return;

  View result = staged;
  result.dtype = lowering.wanted_dtype(root);
  if (result.width() != staged.width()) result = lowering.plan.allocate(result.dtype, shape, order);
  const ChainBuilder chain = build_chain(lowering, staging.rest, result, order,
                                         [&](const View& x) { return *as_matrix(x); });
  chain_operands_ = chain.operands();
  chain_.emplace(chain.operands(), chain.links(), lowering.plan.engine().loops.get());
  lowering.define(root, result);
}

std::vector<View> Epilogue::uses() const {
  std::vector<View> all = chain_operands_;
  all.push_back(target_);
  for (const PlannedStage& each : stages_) {
    if (each.operand) all.push_back(*each.operand);
    if (each.shift) all.push_back(*each.shift);
  }
  return all;
}

Epilogue::Call::Call(const Epilogue& epilogue, const Frame& frame)
    : epilogue_(epilogue), frame_(frame) {
  const View& target = epilogue.target_;
  all_ = {.stages = stages_,
          .count = 0,
          .result = {frame.data(target), frame(target.strides[0]) * target.width(), target.width()},
          .element = *element_of(target.dtype),
          .rounds = epilogue.stored_zero_.has_value(),
          .zero = epilogue.stored_zero_.value_or(0)};
  for (const PlannedStage& planned : epilogue.stages_) {
    Stage& stage = stages_[all_.count++];
    stage = planned.stage;
    if (planned.operand) stage.operand = frame.lines(*planned.operand);
    if (planned.shift) stage.shift = frame.data<float>(*planned.shift);
  }

  const Stage *next = stages_, *const end = stages_ + all_.count;
  if (next != end && next->op == Stage::Op::kAdd && next->operand.column != 0) bias_ = next++;
  if (next != end && next->op == Stage::Op::kAddMatrix && next->element == Element::kFloat32) {
    addend_ = next++;
  }
  const auto take_bound = [&](Stage::Op op, float& bound) {
    if (next == end || next->op != op || next->operand.column != 0) return;
    std::memcpy(&bound, next->operand.data, sizeof bound);
    bounds_.clamps = true;
    ++next;
  };
  take_bound(Stage::Op::kMax, bounds_.low);
  take_bound(Stage::Op::kMin, bounds_.high);
  after_inline_ = all_;
  after_inline_.stages = next;
  after_inline_.count = static_cast<int>(end - after_inline_.stages);
}

float* Epilogue::Call::sums(int64_t row, int64_t column) const {
  if (all_.result.column != sizeof(float)) return nullptr;
  return reinterpret_cast<float*>(all_.result.data) + row * pitch() + column;
}

bool Epilogue::Call::only_stores_sums(const Finish& finish) const {
  return finish.count == 0 && finish.result.column == sizeof(float);
}

void Epilogue::Call::request(int64_t row, int64_t column, PanelProduct& job) const {
  job.finish = &all_;
  job.row = row;
  job.column = column;
}

InlineStages Epilogue::Call::inline_stages(int64_t row, int64_t column) const {
  InlineStages stages = bounds_;
  if (bias_) stages.bias = reinterpret_cast<const float*>(bias_->operand.data) + column;
  if (addend_) {
    stages.addend_pitch = addend_->operand.row / 4;
    stages.addend =
        reinterpret_cast<const float*>(addend_->operand.data) + row * stages.addend_pitch + column;
  }
  return stages;
}

void Epilogue::Call::request_inline(int64_t row, int64_t column, PanelProduct& job) const {
  job.inline_stages = inline_stages(row, column);
  request(row, column, job);
  job.finish = only_stores_sums(after_inline_) ? nullptr : &after_inline_;
}

void Epilogue::Call::finish_rest(const float* from, int64_t from_pitch, int64_t row, int64_t column,
                                 int64_t rows, int64_t columns) const {
  if (only_stores_sums(after_inline_) && from == sums(row, column)) return;
  frame_.kernels.finish(after_inline_, from, from_pitch, row, column, rows, columns);
}

void Epilogue::Call::finish(const float* from, int64_t from_pitch, int64_t row, int64_t rows,
                            int64_t columns) const {
  if (only_stores_sums(all_) && from == sums(row, 0)) return;
  frame_.kernels.finish(all_, from, from_pitch, row, 0, rows, columns);
}

void Epilogue::Call::run_chain(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
  if (!epilogue_.chain_) return;
  Lines lines[kMaxOperands];
  Lines* next = lines;
  for (const View& x : epilogue_.chain_operands_) {
    *next = frame_.lines(x);
    next->data += row * next->row + column * next->column;
    ++next;
  }
  epilogue_.chain_->run(frame_.kernels, lines, rows, columns);
}

}  // namespace tenon::cpu
