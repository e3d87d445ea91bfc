#include "backends/cpu/ops/scoring.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {

Scoring::Scoring(Lowering& lowering, const Node& node, size_t first_mask)
    : scale(static_cast<float>(node.real("scale"))), is_causal(node.integer("causal") != 0) {
  Shape scores = lowering.plan.sizes().of(lowering.graph.operand(node, 0).shape);
  rows = scores[2];
  scores[3] = capacity = lowering.plan.sizes().of(lowering.graph.operand(node, 1).shape[2]);
  if (node.find("guard") && node.text("guard") != "none")
    guard = node.text("guard") == "empty" ? Guard::kEmpty : Guard::kNan;

  const auto mask = [&](size_t i) { return lowering.operand(node, first_mask + i); };
  const size_t masks = node.operands.size() - first_mask;
  if (masks > 0 && constant_scalar(lowering.plan, mask(0)) != 0)
    bias = broadcast(lowering.computed(mask(0)), scores);
  if (masks > 1 && constant_scalar(lowering.plan, mask(1)) != 1)
    visible = broadcast(mask(1), scores);
  if (masks > 2) lengths = dense(lowering.plan, mask(2));
}

std::vector<View> Scoring::uses() const {
  std::vector<View> all;
  for (const std::optional<View>& each : {bias, visible, lengths}) {
    if (each) all.push_back(*each);
  }
  return all;
}

Weigher::Weigher(const Frame& frame, const Scoring& scoring)
    : frame_(frame),
      scoring_(scoring),
      rows_(frame(scoring.rows)),
      capacity_(frame(scoring.capacity)) {
  if (scoring.bias) bias_.emplace(frame, *scoring.bias);
  if (scoring.visible) visible_.emplace(frame, *scoring.visible);
}

int64_t Weigher::keys(int64_t batch) const {
  if (!scoring_.lengths) return capacity_;
  int64_t length;
  std::memcpy(&length, frame_.data(*scoring_.lengths) + batch * sizeof length, sizeof length);
  return std::clamp<int64_t>(length, 0, capacity_);
}

int64_t Weigher::seen(int64_t index, int64_t keys) const {
  return scoring_.is_causal ? std::clamp<int64_t>(index + 1 + keys - rows_, 0, keys) : keys;
}

template <class T>
const T* Weigher::mask_row(const std::optional<Heads>& mask, const Row& row, float* spare) const {
  if (!mask) return nullptr;
  const Lines line = mask->at(row.batch, row.head, row.index);
  if (line.column == sizeof(T)) return reinterpret_cast<const T*>(line.data);
  copy_lines(frame_.kernels, {reinterpret_cast<char*>(spare), 0, sizeof(T)}, line, 1, row.seen,
             sizeof(T));
  return reinterpret_cast<const T*>(spare);
}

const uint8_t* Weigher::visible(const Row& row, float* spare) const {
  return mask_row<uint8_t>(visible_, row, spare);
}

std::optional<float> Weigher::exponentiate(const Row& row, float* line, float* spare,
                                           int64_t pitch) const {
  using Guard = Scoring::Guard;
  const Scores scores{.x = line,
                      .scale = scoring_.late_scale(),
                      .bias = mask_row<float>(bias_, row, spare),
                      .visible = visible(row, spare + pitch)};
  const float total = frame_.kernels.exponentiate_and_flush(scores, line, row.seen);
  const bool is_void = capacity_ == 0 || (scoring_.guard == Guard::kEmpty && total == 0) ||
                       (scoring_.guard == Guard::kNan && !(total > 0));
  return is_void ? std::nullopt : std::optional(total);
}

}  // namespace tenon::cpu
