// Each architecture is a program from a decoder's tokens to its logits. checkpoints.cc lists them.
#pragma once

#include "formats/checkpoints/decoder.h"

namespace tenon::formats::checkpoints {

Value gemma3(Decoder& decoder);
Value gpt2(Decoder& decoder);
Value llama(Decoder& decoder);
Value mistral(Decoder& decoder);
Value qwen2(Decoder& decoder);
Value qwen3(Decoder& decoder);

}  // namespace tenon::formats::checkpoints
