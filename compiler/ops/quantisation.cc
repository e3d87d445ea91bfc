#include "compiler/ops/quantisation.h"

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

void require_float32(std::span<const Value> operands) {
  if (common_dtype(operands, Takes::kFloats) != abstract::float32) fail("takes f32");
}

Types infer_quantise(const Application& call) {
  require_float32(call.operands);
  for (const int i : {1, 2}) require_rank(call[i], 0, "the scale and the zero point");
  const DType dtype = call.attributes.dtype();
  if (dtype != abstract::int8 && dtype != abstract::uint8) fail("gives i8 or u8");
  return {Tensor(dtype, call[0].shape())};
}

bool has_blocks(const Application& call, Value parameter) {
  return call.attributes.integer("block") > 1 && parameter.rank() > 0;
}

Types infer_dequantise(const Application& call) {
  require_float32(std::span(call.operands).subspan(1));
  const int64_t block = call.attributes.integer("block");
  if (block < 1) fail("block must be positive");
  for (const Value parameter : {call[1], call[2]}) {
    if (!has_blocks(call, parameter)) {
      require_broadcasts(call.builder, parameter.shape(), call[0].shape());
      continue;
    }
    Shape blocks = call[0].shape();
    require_rank(parameter, blocks.size(), "with blocks, the scale and the zero point");
    Dim& length = blocks[axis_attribute(call, blocks.size())];
    length = floor_div(length - 1, block) + 1;
    for (size_t axis = 0; axis < blocks.size(); ++axis) {
      require_equal(call, parameter.dim(axis), blocks[axis], "each block needs its own parameters");
    }
  }
  return {Tensor(abstract::float32, call[0].shape())};
}

Value decompose_dequantise(const Application& call) {
  const Value levels = convert(call[0], abstract::float32);
  const auto spread = [&](Value parameter) {
    if (!has_blocks(call, parameter)) return parameter;
    const int64_t axis = call.attributes.integer("axis");
    const Value blocks =
        iota(call.builder, levels.dim(axis)) / size(call.builder, call.attributes.integer("block"));
    return gather(parameter, {blocks}, axis);
  };
  return (known_scalar(call[2]) == 0 ? levels : levels - spread(call[2])) * spread(call[1]);
}

}  // namespace

constinit const Operation kQuantise{
    .word = {"quantise", "x scale zero", "dtype:text",
             "round(x / scale) + zero, saturated to i8 or u8."},
    .form = Form::kHost,
    .infer = infer_quantise,
    .decompose =
        [](const Application& call) {
          return convert(round(call[0] / call[1]) + call[2], call.attributes.dtype());
        },
};

constinit const Operation kDequantise{
    .word = {"dequantise", "levels scale zero", "axis:int block:int",
             "(levels - zero) * scale in f32, with a scale and a zero for each block on the axis."},
    .form = Form::kHost,
    .infer = infer_dequantise,
    .decompose = decompose_dequantise,
};

Value quantise(Value x, Value scale, Value zero, DType dtype) {
  const Values operands{x, scale, zero};
  const Attributes attributes{{"dtype", std::string(name(dtype))}};
  // Weights that a model quantises by itself become levels at once.
  if (x.constant()) return kQuantise.decompose({*x.builder, kQuantise, operands, attributes})[0];
  return x.builder->apply(kQuantise, operands, attributes);
}

Value dequantise(Value levels, Value scale, Value zero, int64_t axis, int64_t block) {
  const Values operands{levels, scale, zero};
  const Attributes attributes{{"axis", Dim(axis)}, {"block", Dim(block)}};
  const Value result = levels.builder->apply(kDequantise, operands, attributes);
  // A bias or a bound is of more use as a constant.
  if (!levels.constant() || levels.rank() > 1) return result;
  return kDequantise.decompose({*levels.builder, kDequantise, operands, attributes})[0];
}

}  // namespace tenon::compiler
