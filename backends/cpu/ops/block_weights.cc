// Weights in blocks of small integers: see NarrowFormat.
#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/ops/weights.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

// Weights of a column that share a scale under the precision int8.
constexpr int64_t kRoundedBlock = 64;

// It has whole rows of kMaxPanel floats, so that these loops are vectorised.
using Block = float[kRoundedBlock][kMaxPanel];

void round_block(const Block& block, uint32_t* to, int64_t pitch) {
  // Magnitudes order as their bits do, with NaN above all, so a NaN reaches the scale.
  int32_t largest[kMaxPanel] = {};
  for (const auto& row : block) {
    for (int j = 0; j < kMaxPanel; ++j) {
      largest[j] = std::max(largest[j], std::bit_cast<int32_t>(row[j]) & 0x7fffffff);
    }
  }
  float scales[kMaxPanel];
  for (int j = 0; j < kMaxPanel; ++j) {
    scales[j] = std::max(std::bit_cast<float>(largest[j]) / 127, 1e-37f);
  }
  std::memcpy(to, scales, pitch * sizeof(float));
  for (int64_t k = 0; k < kRoundedBlock; k += 4) {
    uint32_t words[kMaxPanel] = {};
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < kMaxPanel; ++j) {
        // The addition rounds to an integer, in the low bits, and adds the middle level.
        const float shifted = block[k + i][j] / scales[j] + (0x1.8p23f + 128);
        words[j] |= (std::bit_cast<uint32_t>(shifted) & 0xff) << 8 * i;
      }
    }
    to += pitch;
    std::copy_n(words, pitch, to);
  }
}

// Moves the upper half of each field up, into a field of its own.
uint32_t spread(uint32_t fields, int shift, uint32_t mask) {
  return (fields | fields << shift) & mask;
}

// Word `index` of a panel's column, from that block's bytes in matmul_quantized. Levels of 2 bits
// are stored in 4.
uint32_t word_of_levels(const uint8_t* block, int64_t index, int bits) {
  uint32_t given = 0;
  if (bits == 2) {
    std::memcpy(&given, block + 2 * index, 2);
  } else {
    std::memcpy(&given, block + 4 * index, 4);
  }
  if (bits == 8) return given;
  if (bits == 2) given = spread(spread(spread(given, 8, 0x00ff00ff), 4, 0x0f0f0f0f), 2, 0x33333333);
  const auto to_bytes = [](uint32_t four) {
    return spread(spread(four, 8, 0x00ff00ff), 4, 0x0f0f0f0f);
  };
  return to_bytes(given & 0xffff) | to_bytes(given >> 16) << 4;
}

}  // namespace

Weights rounded_weights(Lowering& lowering, const ProductFormat& format, const View& b) {
  const Kernels& kernels = lowering.plan.kernels();
  Weights weights{
      .format = &format, .pitch = kernels.panel, .narrow = {.bits = 8, .block = kRoundedBlock}};
  const int64_t depth = fixed(b.shape[2]), block_bytes = weights.block_bytes();
  const int64_t row = fixed(b.strides[2]) * b.width(), column = fixed(b.strides[3]) * b.width();
  weights.panel_bytes = divide_up(depth, kRoundedBlock) * block_bytes;
  char* const data = const_cast<char*>(lowering.plan.constant_data(b));
  return reserve_panels(
      lowering, weights, {b}, 1, fixed(b.shape[3]),
      [=, &kernels, dtype = b.dtype](char* to, int64_t, int64_t first, int64_t columns) {
        for (int64_t k = 0; k < depth; k += kRoundedBlock, to += block_bytes) {
          Block block = {};
          kFloats.pack(kernels, {data + k * row + first * column, row, column}, dtype,
                       std::min(kRoundedBlock, depth - k), columns, block[0], kMaxPanel);
          round_block(block, reinterpret_cast<uint32_t*>(to), kernels.panel);
        }
      });
}

Weights quantized_weights(Lowering& lowering, const ProductFormat& format, const Node& node) {
  const Plan& plan = lowering.plan;
  const View &levels = lowering.operand(node, 1), &scale_view = lowering.operand(node, 2),
             &zero_view = lowering.operand(node, 3);
  const int64_t columns = fixed(levels.shape[0]), blocks = fixed(levels.shape[1]),
                given_bytes = fixed(levels.shape[2]);
  const int bits = static_cast<int>(node.integer("bits")), stored_bits = std::max(bits, 4);
  const auto middle = static_cast<float>(1 << (stored_bits - 1));
  const bool has_zeros = std::ranges::any_of(constant_floats(plan, zero_view),
                                             [&](float zero) { return zero != middle; });
  Weights weights{
      .format = &format,
      .pitch = plan.kernels().panel,
      .narrow = {.bits = stored_bits, .has_zeros = has_zeros, .block = given_bytes * 8 / bits}};
  weights.panel_bytes = blocks * weights.block_bytes();

  const auto* const bytes = reinterpret_cast<const uint8_t*>(plan.constant_data(levels));
  const auto lines_of = [&](const View& x) {
    return Lines{const_cast<char*>(plan.constant_data(x)), x.width(), blocks * x.width()};
  };
  const auto fill = [=, &kernels = plan.kernels(), scales = lines_of(scale_view),
                     zeros = lines_of(zero_view),
                     dtype = scale_view.dtype](char* panel, int64_t, int64_t first, int64_t count) {
    const int64_t pitch = weights.pitch, words = weights.narrow.block * stored_bits / 32;
    const auto pack_header = [&](Lines from, float* to) {
      from.data += first * from.column;
      std::vector<float> rows(blocks * pitch);
      kFloats.pack(kernels, from, dtype, blocks, count, rows.data(), pitch);
      for (int64_t block = 0; block < blocks; ++block) {
        std::copy_n(&rows[block * pitch], pitch, to + block * weights.block_bytes() / 4);
      }
    };
    std::memset(panel, 0, weights.panel_bytes);
    pack_header(scales, reinterpret_cast<float*>(panel));
    if (has_zeros) pack_header(zeros, reinterpret_cast<float*>(panel) + pitch);
    for (int64_t block = 0; block < blocks; ++block) {
      auto* const to = reinterpret_cast<uint32_t*>(panel + block * weights.block_bytes()) +
                       (1 + has_zeros) * pitch;
      for (int64_t j = 0; j < count; ++j) {
        const uint8_t* const from = bytes + ((first + j) * blocks + block) * given_bytes;
        for (int64_t i = 0; i < words; ++i) to[i * pitch + j] = word_of_levels(from, i, bits);
      }
    }
  };
  return reserve_panels(lowering, weights, {levels, scale_view, zero_view}, 1, columns, fill);
}

}  // namespace tenon::cpu
