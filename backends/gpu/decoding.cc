// The part of Kernel that unpacks one quantised weight, so that a product can read them as stored.
#include <algorithm>
#include <functional>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {
namespace {

// Gives expressions for the fields of one of GGUF's blocks, and for weight `i` of it.
class Block {
 public:
  Block(std::function<std::string(const std::string&)> byte, std::string i)
      : byte_(std::move(byte)), i_(std::move(i)) {}

  std::string q4_0() const { return splice("($ - 8) * $", low_bits(2, 16), float16(0)); }
  std::string q4_1() const { return splice("$ * $ + $", low_bits(4, 16), float16(0), float16(2)); }
  std::string q5_0() const {
    return splice("($ + $ - 16) * $", low_bits(6, 16), high_bits(2, 1, 1), float16(0));
  }
  std::string q5_1() const {
    return splice("($ + $) * $ + $", low_bits(8, 16), high_bits(4, 1, 1), float16(0), float16(2));
  }
  std::string q8_0() const { return splice("(signed char)$ * $", byte_("2 + " + i_), float16(0)); }
  std::string q4_k() const {
    return splice("$ * $ - $", low_bits(16, 32), factor_of_part(0), factor_of_part(1));
  }
  std::string q5_k() const {
    return splice("($ + $) * $ - $", low_bits(48, 32), high_bits(16, 32, 1), factor_of_part(0),
                  factor_of_part(1));
  }
  std::string q6_k() const {
    return splice("($ + $ - 32) * ((signed char)$ * $)", low_bits(0, 64), high_bits(128, 32, 2),
                  byte_(splice("192 + $ / 16", i_)), float16(208));
  }

 private:
  // Each run of bytes has all its lowest fields first, and then all the next.
  std::string field(int first, int run, int bits) const {
    const std::string byte =
        byte_(splice("$0 + $1 / $2 * $3 + $1 % $3", first, i_, run * 8 / bits, run));
    return splice("(int)($ >> $ / $ % $ * $ & $)", byte, i_, run, 8 / bits, bits, (1 << bits) - 1);
  }
  std::string low_bits(int first, int run) const { return field(first, run, 4); }
  std::string high_bits(int first, int run, int bits) const {
    return field(first, run, bits) + " * 16";
  }
  std::string float16(int first) const {
    return splice("widen_f16($ | $ << 8)", byte_(std::to_string(first)),
                  byte_(std::to_string(first + 1)));
  }

  // The scale (0) or the minimum (1) of the weight's eighth of the block, which has 6 bits.
  std::string factor_of_part(int which) const {
    const std::string first = byte_(splice("$ + $ / 32 % 4", 4 + 4 * which, i_)),
                      last = byte_(splice("12 + $ / 32 % 4", i_));
    return splice("(($0 < 128 ? $1 & 63 : ($2 >> $3 & 15) | $1 >> 6 << 4) * $4)", i_, first, last,
                  4 * which, float16(2 * which));
  }

  const std::function<std::string(const std::string&)> byte_;
  const std::string i_;
};

struct Format {
  std::string_view name;
  int weights, bytes;
  std::string (Block::*weight)() const;
};

constexpr Format kFormats[] = {
    {"q4_0", 32, 18, &Block::q4_0},   {"q4_1", 32, 20, &Block::q4_1},
    {"q5_0", 32, 22, &Block::q5_0},   {"q5_1", 32, 24, &Block::q5_1},
    {"q8_0", 32, 34, &Block::q8_0},   {"q4_k", 256, 144, &Block::q4_k},
    {"q5_k", 256, 176, &Block::q5_k}, {"q6_k", 256, 210, &Block::q6_k},
};

}  // namespace

bool has_block_format(std::string_view name) {
  return std::ranges::count(kFormats, name, &Format::name) > 0;
}

std::string Kernel::decode_blocks(const Node& node, const Index& index) {
  const Format& format = *std::ranges::find(kFormats, node.text("format"), &Format::name);
  const std::string start =
      let("idx", splice("(uidx)$ / $ * $", index.axes.back(), format.weights, format.bytes));
  const auto byte = [&](const std::string& offset) {
    Names axes = index.axes;
    axes.back() = splice("$ + $", start, offset);
    return element(node.operands[0], axes);
  };
  const Block block(byte, let("uint", splice("(uidx)$ % $", index.axes.back(), format.weights)));
  return narrow(flow_.result(node).dtype, (block.*format.weight)());
}

std::string Kernel::dequantize(const Node& node, const Index& index) {
  const int64_t bits = node.integer("bits"), per_byte = 8 / bits;
  const Sizes& stored = flow_.operand(node, 0).shape;
  const std::string k = "(uidx)" + index.axes[1], length = size(stored[2] * per_byte);
  const Index block = ravel({index.axes[0], splice("$ / (uidx)$", k, length)}, part(stored, 0, 2));
  const std::string byte =
      element(node.operands[0], join(block.axes, {splice("$ % (uidx)$ / $", k, length, per_byte)}));
  const std::string scale = wide_element(node.operands[1], block),
                    zero = wide_element(node.operands[2], block);
  return narrow(flow_.result(node).dtype, splice("((int)($ >> $ % $ * $ & $) - $) * $", byte, k,
                                                 per_byte, bits, (1 << bits) - 1, zero, scale));
}

}  // namespace tenon::gpu
