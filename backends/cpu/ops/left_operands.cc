#include "backends/cpu/ops/left_operands.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

// A row of bytes for each row of x: see LevelsHeader.
View quantised(Plan& plan, const View& x, int64_t block) {
  const Size bytes =
      ceil_div(x.shape[1], block) * (sizeof(LevelsHeader) + block) + sizeof(Outliers);
  const View result = plan.allocate(ffi::int8, {x.shape[0], bytes});
  plan.add("quantise", {x, result}, [x, result, block](const Frame& frame) {
    const int64_t depth = frame(x.shape[1]);
    const Lines from = frame.lines(x), to = frame.lines(result);
    frame.team.for_each(frame(x.shape[0]), 10 + depth / 4, [&](int64_t row) {
      frame.kernels.quantise(reinterpret_cast<const float*>(from.data + row * from.row), depth,
                             block, to.data + row * to.row);
    });
  });
  return result;
}

// i8 as u8, plus 128.
View with_flipped_sign(Lowering& lowering, const View& x) {
  return lowering.derive_once(x, "flip_sign", [&] {
    const View result = lowering.plan.allocate(ffi::uint8, x.shape, memory_order(x));
    ChainBuilder chain(lowering.plan.kernels());
    chain.finish(chain.link("flip_sign", {chain.read(x)}, ffi::uint8), result);
    chain.add_to(lowering.plan, "convert");
    return result;
  });
}

}  // namespace

View left_for(Lowering& lowering, const Weights& weights, const View& a) {
  if (weights.format->panels != ProductFormat::Panels::kBlocks) {
    return lowering.staged(a, weights.format->left, weights.depth_multiple());
  }
  const int64_t block = weights.narrow.block;
  return lowering.derive_once(a, "blocks of " + std::to_string(block), [&] {
    return quantised(lowering.plan, lowering.staged(a, ffi::float32, 1), block);
  });
}

const ProductFormat& byte_format(const Kernels& kernels) {
  return kernels.multiply_bytes ? kBytes : kShorts;
}

ByteOperand byte_operand(Lowering& lowering, const View& levels, const View& zero, DType dtype) {
  if (levels.dtype == ffi::int8 && dtype == ffi::uint8) {
    return {.levels = with_flipped_sign(lowering, levels),
            .zero = lowering.stored_as(with_flipped_sign(lowering, zero), ffi::int32)};
  }
  return {.levels = levels, .zero = lowering.stored_as(zero, ffi::int32)};
}

std::optional<View> packed_zero(Lowering& lowering, const View& zero) {
  const float middle = zero.dtype == ffi::uint8 ? 128 : 0;
  if (lowering.plan.constant_data(zero) &&
      std::ranges::all_of(constant_floats(lowering.plan, zero),
                          [&](float each) { return each == middle; }))
    return std::nullopt;
  return lowering.stored_as(zero, ffi::int32);
}

}  // namespace tenon::cpu
