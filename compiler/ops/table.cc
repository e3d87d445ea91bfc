#include "compiler/ops/table.h"

#include <algorithm>

#include "compiler/ops/blocks.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/gradients.h"
#include "compiler/ops/images.h"
#include "compiler/ops/pages.h"
#include "compiler/ops/quantisation.h"
#include "compiler/ops/random.h"
#include "compiler/ops/rotary.h"

namespace tenon::compiler {

std::span<const Operation* const> operations() {
  // clang-format off
  static constexpr const Operation* kAll[] = {
      &kNeg, &kAbs, &kSign, &kFloor, &kCeil, &kRound, &kSqrt, &kExp, &kExpm1, &kLog, &kLog1p, &kSin,
      &kCos, &kTanh, &kErf, &kNot, &kConvert, &kBitcast, &kAdd, &kSub, &kMul, &kDiv, &kRem, &kPow,
      &kAtan2, &kMax, &kMin, &kAnd, &kOr, &kXor, &kShiftLeft, &kShiftRight, &kEqual, &kLess,
      &kLessEqual, &kSelect, &kReduceSum, &kReduceProd, &kReduceMax, &kReduceMin, &kArgmax,
      &kArgmin, &kCumsum, &kCumprod, &kArgsort, &kCopy, &kReshape, &kTranspose, &kBroadcast,
      &kSlice, &kConcat, &kPad, &kGather, &kScatter, &kStore, &kNonzero, &kIota, &kSizes, &kBind,
      &kRequire, &kMatmul, &kMatmulInteger, &kMatmulQuantized, &kAttention, &kMaskedAttention, &kConv, &kConvTranspose,
      &kPool, &kRelu, &kSigmoid, &kSilu, &kGelu, &kGeluTanh, &kSoftmax, &kLogSoftmax, &kLayerNorm,
      &kRmsNorm, &kCond, &kWhile, &kScan, &kCall, &kListEmpty, &kListLength, &kListGet,
      &kListInsert, &kListErase, &kListConcat, &kRefNew, &kRefGet, &kRefAssign, &kRefSet, &kRefAdd,
      &kDecodeBlocks, &kMatmulBlocks, &kRotary,
      &kRefAppend, &kRefFreeze, &kGatherPages, &kStopGradient, &kCustomDerivative, &kAxisSum, &kAxisIndex,
      &kTopK, &kResample, &kGroupNorm, &kSuppressBoxes,
      &kQuantise, &kDequantise, &kConvInteger, &kMatmulQuantizedInt8, &kMatmulNarrow,
      &kConvWeightGradient, &kMaxPoolGradient, &kNormGradient, &kAttentionGradient, &kRandomBits,
      &kNameSize, &kRematBegin, &kRematEnd};
  // clang-format on
  return kAll;
}

const Operation* find_operation(std::string_view name) {
  const std::span<const Operation* const> all = operations();
  const auto found = std::ranges::find(all, name, &Operation::name);
  return found == all.end() ? nullptr : *found;
}

}  // namespace tenon::compiler
