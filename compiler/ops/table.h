// Every built-in operation.
#pragma once

#include <span>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// elementwise.cc
extern const Operation kNeg, kAbs, kSign, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p,
    kSin, kCos, kTanh, kErf, kNot, kConvert, kBitcast, kAdd, kSub, kMul, kDiv, kRem, kPow, kAtan2,
    kMax, kMin, kAnd, kOr, kXor, kShiftLeft, kShiftRight, kEqual, kLess, kLessEqual, kSelect;
// reductions.cc
extern const Operation kReduceSum, kReduceProd, kReduceMax, kReduceMin, kArgmax, kArgmin, kCumsum,
    kCumprod, kArgsort;
// top_k.cc
extern const Operation kTopK;
// layout.cc
extern const Operation kCopy, kReshape, kTranspose, kBroadcast, kSlice, kConcat, kPad;
// gather.cc
extern const Operation kGather, kScatter, kStore, kNonzero;
// sizes.cc
extern const Operation kIota, kBind;
// compiler/ir/builtin.cc
extern const Operation kSizes, kRequire, kNameSize;
// products.cc
extern const Operation kMatmul, kMatmulInteger, kMatmulNarrow, kMatmulQuantized,
    kMatmulQuantizedInt8;
// attention.cc
extern const Operation kAttention, kMaskedAttention;
// windows.cc
extern const Operation kConv, kConvInteger, kConvTranspose, kPool;
// activations.cc
extern const Operation kRelu, kSigmoid, kSilu, kGelu, kGeluTanh, kSoftmax, kLogSoftmax, kLayerNorm,
    kRmsNorm;
// control.cc
extern const Operation kCond, kWhile, kScan, kCall;
// lists.cc
extern const Operation kListEmpty, kListLength, kListGet, kListInsert, kListErase, kListConcat;
// refs.cc
extern const Operation kRefNew, kRefGet, kRefAssign, kRefSet, kRefAdd, kRefAppend, kRefFreeze;

std::span<const Operation* const> operations();
const Operation* find_operation(std::string_view name);

}  // namespace tenon::compiler
