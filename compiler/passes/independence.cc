#include "compiler/passes/independence.h"

#include <algorithm>

#include "compiler/ops/table.h"

namespace tenon::compiler {
namespace {

// One axis of one node's result.
class AxisRules {
 public:
  using Found = std::optional<SourceAxes>;

  AxisRules(const Node& node, const std::vector<Shape>& operands, const Shape& result, int axis)
      : node_(node),
        operands_(operands),
        result_(result),
        axis_(axis),
        rank_(static_cast<int>(result.size())) {}

  Found find() const {
    if (node_.op->form == Form::kElementwise || is_any({"broadcast", "copy"})) return broadcast();
    if (is_any({"reshape"})) return reshaped();
    if (is_any({"transpose"})) return first(static_cast<int>(entry("permutation")));
    if (is_any({"slice"})) return first_if(is_sliced_whole());
    if (is_any({"pad"})) return first_if(is_zero("low") && is_zero("high") && is_zero("interior"));
    if (is_any({"concat"})) return is_named_axis() ? Found() : SourceAxes(operands_.size(), axis_);
    if (is_any({"gather"})) return gathered();
    if (is_any({"reduce_sum", "reduce_prod", "reduce_max", "reduce_min"}))
      return first_if(!std::ranges::count(node_.attributes.integers("axes"), axis_));
    if (is_any({"argmax", "argmin", "cumsum", "cumprod", "argsort", "top_k", "softmax",
                "log_softmax"})) {
      return first_if(!is_named_axis());
    }
    if (is_any({"layer_norm", "rms_norm", "matmul_quantized", "matmul_quantized_int8",
                "matmul_blocks", "decode_blocks"})) {
      return first_if(axis_ < rank_ - 1);
    }
    if (is_any({"rotary"})) return axis_ < rank_ - 1 ? broadcast() : Found();
    if (is_any({"matmul", "matmul_narrow", "matmul_integer"})) return multiplied();
    if (is_any({"conv", "conv_integer", "conv_transpose"})) return first_if(axis_ == 0);
    if (is_any({"pool"}))
      return first_if(axis_ < rank_ - std::ssize(node_.attributes.dims("window")));
    if (is_any({"attention", "masked_attention"})) return attended();
    return std::nullopt;
  }

 private:
  bool is_any(std::initializer_list<std::string_view> names) const {
    return std::ranges::count(names, node_.op->name()) > 0;
  }
  bool is_named_axis() const { return node_.attributes.integer("axis") == axis_; }
  bool is_zero(std::string_view list) const { return node_.attributes.dims(list)[axis_] == 0; }
  int64_t entry(std::string_view list) const { return node_.attributes.integers(list)[axis_]; }

  bool is_sliced_whole() const {
    return is_zero("starts") && node_.attributes.dims("steps")[axis_] == 1 &&
           operands_[0][axis_] == result_[axis_];
  }

  // Only the first operand has the axis.
  SourceAxes first(int axis) const {
    SourceAxes axes(operands_.size(), kNoAxis);
    axes[0] = axis;
    return axes;
  }
  Found first_if(bool is_independent) const { return is_independent ? first(axis_) : Found(); }

  // Sets the axis of an operand that broadcasts, and has `later` axes after this one. It fails if
  // only a run could tell whether the operand is stretched.
  bool align(SourceAxes& axes, size_t operand, int later) const {
    const Shape& shape = operands_[operand];
    const int axis = static_cast<int>(shape.size()) - 1 - later;
    if (axis >= 0 && shape[axis] == result_[axis_]) {
      axes[operand] = axis;
      return true;
    }
    return axis < 0 || shape[axis] == 1;
  }

  Found broadcast() const {
    SourceAxes axes(operands_.size(), kNoAxis);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!align(axes, i, rank_ - 1 - axis_)) return std::nullopt;
    }
    return axes;
  }

  Found reshaped() const {
    const Dim blocks = element_count(Shape(result_.begin(), result_.begin() + axis_));
    Dim before = 1;
    for (int axis = 0; axis < std::ssize(operands_[0]); ++axis) {
      if (before == blocks && operands_[0][axis] != 1) return first(axis);
      before *= operands_[0][axis];
    }
    return std::nullopt;
  }

  Found gathered() const {
    const auto start = static_cast<int>(node_.attributes.integer("axis"));
    const int indexed = static_cast<int>(operands_.size()) - 1;
    const int picked = rank_ - (static_cast<int>(operands_[0].size()) - indexed);
    if (axis_ < start) return first(axis_);
    if (axis_ >= start + picked) return first(axis_ - picked + indexed);
    SourceAxes axes(operands_.size(), kNoAxis);
    for (size_t i = 1; i < axes.size(); ++i) {
      if (!align(axes, i, start + picked - 1 - axis_)) return std::nullopt;
    }
    return axes;
  }

  // The operands are the left one, the right one, and then a zero point for each.
  Found multiplied() const {
    if (axis_ == rank_ - 1) return std::nullopt;
    SourceAxes axes(operands_.size(), kNoAxis);
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool has_axis = i % 2 == 0 || axis_ < rank_ - 2;
      if (has_axis && !align(axes, i, rank_ - 1 - axis_)) return std::nullopt;
    }
    return axes;
  }

  Found attended() const {
    if (axis_ != 0) return std::nullopt;
    SourceAxes axes(operands_.size(), kNoAxis);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!align(axes, i, static_cast<int>(operands_[i].size()) - 1)) return std::nullopt;
    }
    return axes;
  }

  const Node& node_;
  const std::vector<Shape>& operands_;
  const Shape& result_;
  const int axis_, rank_;
};

}  // namespace

std::optional<SourceAxes> source_axes(const Node& node, const std::vector<Shape>& operands,
                                      const Shape& result, int axis) {
  return AxisRules(node, operands, result, axis).find();
}

}  // namespace tenon::compiler
