// Attention whose keys are hidden by selection, and not only by what is added to their scores.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// What becomes of a row whose softmax is NaN.
enum class Guard {
  kNone,
  kEmpty,  // Its weights are zeros if all of its scores are -infinity.
  kNan,    // Its weights are zeros, whatever the cause.
};

// The scores are select(visible, query · keyᵀ * scale, 0) + bias. Any Value may be left empty.
struct AttentionOptions {
  double scale = 1;
  bool causal = false;
  Value bias = {};     // Broadcasts to [batch, heads, rows, keys].
  Value visible = {};  // Bool, and broadcasts likewise.
  // i64[batch]. The keys and values from there on have no effect, and the rows of causal attention
  // are the last of those before.
  Value lengths = {};
  Guard guard = Guard::kNone;

  // Gives the score `fill` wherever `allowed` is false, whatever the key and the bias hold there.
  void hide(Value allowed, Value fill);
};

// `attention` where that says it all, since more backends have it, and else `masked_attention`.
Value attention(Value query, Value key, Value value, const AttentionOptions& options);

}  // namespace tenon::compiler
