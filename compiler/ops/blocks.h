// Weights in GGUF's block formats, as the bytes of the file.
#pragma once

#include <span>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kDecodeBlocks, kMatmulBlocks;

struct BlockFormat {
  std::string_view name;
  int64_t weights, bytes;  // Of one block.
  // From u8[count, bytes] to f32 with `count * weights` elements, in order.
  Value (*decode)(Value blocks);
};

std::span<const BlockFormat> block_formats();
// Throws if there is none of that name.
const BlockFormat& block_format(std::string_view name);

// f32[..., k] from u8[..., bytes].
Value decode_blocks(Value blocks, const BlockFormat& format);
// x[..., m, k] times the transpose of decode_blocks of u8[n, bytes].
Value matmul_blocks(Value x, Value blocks, const BlockFormat& format);

}  // namespace tenon::compiler
