#include <cmath>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/stages.h"

namespace tenon::cpu {
namespace {

// Reads stages from a position on, one kind at a time.
class StageReader {
 public:
  StageReader(const Plan& plan, std::span<const PlannedStage> stages, size_t first)
      : plan_(plan), stages_(stages), next_(first) {}

  size_t position() const { return next_; }

  const PlannedStage* take(Stage::Op op) {
    return next_ < stages_.size() && stages_[next_].stage.op == op ? &stages_[next_++] : nullptr;
  }

  // Only if its operand is one constant.
  std::optional<float> take_scalar(Stage::Op op) {
    if (next_ == stages_.size() || stages_[next_].stage.op != op) return std::nullopt;
    View row = *stages_[next_].operand;
    if (row.strides[1] == 0) row.shape[1] = 1;
    const std::optional<float> value = constant_scalar(plan_, row);
    if (value) ++next_;
    return value;
  }

  // A rounding and any zero point after it, which must be a level of a byte.
  std::optional<float> take_rounding() {
    if (!take(Stage::Op::kRound)) return std::nullopt;
    const float zero = take_scalar(Stage::Op::kAdd).value_or(0);
    const bool is_level = zero == std::round(zero) && zero >= -128 && zero <= 255;
    return is_level ? std::optional(zero) : std::nullopt;
  }

 private:
  const Plan& plan_;
  std::span<const PlannedStage> stages_;
  size_t next_;
};

// A row with an element for each column, if there is one or it costs nothing to make.
std::optional<View> whole_row(Plan& plan, const PlannedStage* stage) {
  if (!stage) return std::nullopt;
  if (stage->operand->has_unit_stride(1)) return stage->operand;
  if (!is_small_constant(plan, *stage->operand)) return std::nullopt;
  View row = constant_copy(plan, *stage->operand, ffi::float32);
  row.strides[0] = 0;
  return row;
}

void merge_scaling(Plan& plan, std::vector<PlannedStage>& stages) {
  StageReader reader(plan, stages, 0);
  if (!reader.take(Stage::Op::kToFloat)) return;
  const std::optional<View> scale = whole_row(plan, reader.take(Stage::Op::kMul));
  const std::optional<View> shift = whole_row(plan, reader.take(Stage::Op::kAdd));
  if (!scale || !shift) return;
  stages.erase(stages.begin() + 1, stages.begin() + 3);
  stages[0] = {.stage = {.op = Stage::Op::kScaleIntegers}, .operand = scale, .shift = shift};
}

// A quantisation to u8 that is undone at once, as before a residual is added.
void merge_regridding(const Plan& plan, std::vector<PlannedStage>& stages, size_t first) {
  StageReader reader(plan, stages, first);
  const std::optional<float> zero = reader.take_rounding();
  const PlannedStage* const saturation = zero ? reader.take(Stage::Op::kSaturate) : nullptr;
  if (!saturation || saturation->stage.low != 0) return;
  if (reader.take_scalar(Stage::Op::kSub).value_or(0) != zero) return;
  const float scale = reader.take_scalar(Stage::Op::kMul).value_or(1);
  stages.erase(stages.begin() + first + 1, stages.begin() + reader.position());
  stages[first] = {{.op = Stage::Op::kRegrid, .low = -*zero, .high = 255 - *zero, .scale = scale}};
}

}  // namespace

std::optional<float> merge_stages(Plan& plan, std::vector<PlannedStage>& stages, DType stored) {
  merge_scaling(plan, stages);
  for (size_t first = 0; first < stages.size(); ++first) {
    merge_regridding(plan, stages, first);
    StageReader reader(plan, stages, first);
    const std::optional<float> zero = reader.take_rounding();
    if (!zero || reader.position() < stages.size() || stored.bits != 8) continue;
    stages.resize(first);
    return zero;
  }
  return std::nullopt;
}

}  // namespace tenon::cpu
