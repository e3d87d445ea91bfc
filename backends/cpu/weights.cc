#include "backends/cpu/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/cpu/walk.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxPanel = 64;
// Weights of a column that share a scale under the precision int8.
constexpr int64_t kInt8Block = 64;

// `fill(panel, group, first column, columns)` is called when the plan is finished. The same `key`
// in a region is packed once.
template <class Fill>
Weights reserve(Lowering& lowering, Weights weights, std::vector<int64_t> key, int64_t groups,
                int64_t columns, Fill fill) {
  const int64_t panels = divide_up(columns, weights.pitch);
  weights.group_bytes = panels * weights.panel_bytes;
  key.push_back(static_cast<int64_t>(weights.form));
  const auto [known, is_new] = lowering.packed.emplace(std::move(key), 0);
  if (is_new) {
    known->second = lowering.plan.reserve_weights(
        groups * panels, weights.panel_bytes, [=, pitch = weights.pitch](char* to, int64_t part) {
          const int64_t first = part % panels * pitch;
          fill(to, part / panels, first, std::min(pitch, columns - first));
        });
  }
  weights.tensor = {ffi::uint8, known->second};
  return weights;
}

std::vector<int64_t> key_of(std::initializer_list<Tensor> constants) {
  std::vector<int64_t> key;
  for (const Tensor& x : constants) {
    key.insert(key.end(), {x.buffer, x.offset.factor});
    for (int axis = 0; axis < x.rank(); ++axis)
      key.insert(key.end(), {x.shape[axis].factor, x.strides[axis].factor});
  }
  return key;
}

uint32_t rounded_to_bfloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// `block` has whole rows of kMaxPanel floats, so that these loops are vectorised.
using Block = float[kInt8Block][kMaxPanel];

void narrow_to_bfloat16(const Block& block, uint32_t* to, int64_t pitch) {
  for (int64_t k = 0; k < kInt8Block; k += 2, to += pitch) {
    uint32_t words[kMaxPanel];
    for (int j = 0; j < kMaxPanel; ++j)
      words[j] = rounded_to_bfloat16(block[k][j]) | rounded_to_bfloat16(block[k + 1][j]) << 16;
    std::copy_n(words, pitch, to);
  }
}

void narrow_to_int8(const Block& block, uint32_t* to, int64_t pitch) {
  // Magnitudes order as their bits do, with NaN above all, so a NaN reaches the scale.
  int32_t largest[kMaxPanel] = {};
  for (const auto& row : block) {
    for (int j = 0; j < kMaxPanel; ++j)
      largest[j] = std::max(largest[j], std::bit_cast<int32_t>(row[j]) & 0x7fffffff);
  }
  float scales[kMaxPanel];
  for (int j = 0; j < kMaxPanel; ++j)
    scales[j] = std::max(std::bit_cast<float>(largest[j]) / 127, 1e-37f);
  std::memcpy(to, scales, pitch * sizeof(float));
  for (int64_t k = 0; k < kInt8Block; k += 4) {
    uint32_t words[kMaxPanel] = {};
    for (int i = 0; i < 4; ++i) {
      // The addition rounds to an integer, in the low bits.
      for (int j = 0; j < kMaxPanel; ++j)
        words[j] |= (std::bit_cast<uint32_t>(block[k + i][j] / scales[j] + 0x1.8p23f) & 0xff)
                    << 8 * i;
    }
    std::copy_n(words, pitch, to += pitch);
  }
}

Weights narrowed_weights(Lowering& lowering, const Tensor& b, const float* data) {
  const Kernels& kernels = lowering.plan.engine().kernels;
  const bool is_int8 = lowering.plan.engine().precision == Precision::kInt8;
  Weights weights{.form = Weights::Form::kNarrow,
                  .pitch = kernels.panel,
                  .narrow = {is_int8 ? 8 : 16, false, kInt8Block}};
  const int64_t depth = b.shape[2].factor, block_bytes = weights.block_bytes();
  const int64_t row = b.strides[2].factor, column = b.strides[3].factor;
  weights.panel_bytes = divide_up(depth, kInt8Block) * block_bytes;
  return reserve(lowering, weights, key_of({b}), 1, b.shape[3].factor,
                 [=, &kernels](char* to, int64_t, int64_t first, int64_t columns) {
                   for (int64_t k = 0; k < depth; k += kInt8Block, to += block_bytes) {
                     Block block = {};
                     kernels.pack({data + k * row + first * column, row, column},
                                  std::min(kInt8Block, depth - k), columns, block[0], kMaxPanel);
                     (is_int8 ? narrow_to_int8 : narrow_to_bfloat16)(
                         block, reinterpret_cast<uint32_t*>(to), kernels.panel);
                   }
                 });
}

}  // namespace

Weights float_weights(Lowering& lowering, const Tensor& b, bool may_narrow) {
  const Engine& engine = lowering.plan.engine();
  const Kernels& kernels = engine.kernels;
  const auto* const data = reinterpret_cast<const float*>(lowering.plan.constant_data(b));
  if (!data || lowering.sizes.product(b.shape) == 0) {
    return {Weights::Form::kStrided,
            reshape(lowering.plan, b,
                    {b.shape[0], lowering.sizes.product(b.shape[1], b.shape[2]), b.shape[3]})};
  }
  const int64_t taps = b.shape[1].factor, depth = b.shape[2].factor, columns = b.shape[3].factor;
  if (may_narrow && engine.precision != Precision::kFloat32 && depth >= kInt8Block &&
      columns >= kMaxPanel) {
    return narrowed_weights(lowering, b, data);
  }
  const int64_t pitch = std::min(kernels.panel, round_up(columns, kernels.lanes));
  return reserve(
      lowering,
      {.form = Weights::Form::kPacked, .pitch = pitch, .panel_bytes = taps * depth * pitch * 4},
      key_of({b}), b.shape[0].factor, columns,
      [=, &kernels, strides = b.strides](char* to, int64_t group, int64_t first, int64_t count) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const float* const from = data + group * strides[0].factor + tap * strides[1].factor +
                                    first * strides[3].factor;
          kernels.pack({from, strides[2].factor, strides[3].factor}, depth, count,
                       reinterpret_cast<float*>(to) + tap * depth * pitch, pitch);
        }
      });
}

Weights quantized_weights(Lowering& lowering, const Node& node) {
  const Tensor &levels = lowering.operand(node, 1), &scales = lowering.operand(node, 2),
               &zeros = lowering.operand(node, 3);
  const auto bytes = [&](const Tensor& x) {
    return reinterpret_cast<const uint8_t*>(lowering.plan.constant_data(x));
  };
  const auto real_at = [](const uint8_t* data, int64_t index) {
    float value;
    std::memcpy(&value, data + index * sizeof value, sizeof value);
    return value;
  };
  const int64_t columns = levels.shape[0].factor, blocks = levels.shape[1].factor,
                block_bytes = levels.shape[2].factor;
  const int bits = static_cast<int>(node.integer("bits")), stored_bits = std::max(bits, 4);

  // Flipping a level's top bit makes it signed, and moves its zero point by as much.
  const int centre = bits == 2 ? 2 : 1 << (bits - 1);
  bool has_zeros = false;
  for (int64_t i = 0; i < columns * blocks; ++i)
    has_zeros = has_zeros || real_at(bytes(zeros), i) != static_cast<float>(centre);
  Weights weights{.form = Weights::Form::kNarrow,
                  .pitch = lowering.plan.engine().kernels.panel,
                  .narrow = {stored_bits, has_zeros, block_bytes * 8 / bits}};
  weights.panel_bytes = blocks * weights.block_bytes();

  const auto word_at = [bits](const uint8_t* from, int64_t index) {
    uint32_t word = 0;
    if (bits == 2) {
      for (int i = 0; i < 8; ++i)
        word |= (((from[2 * index + i / 4] >> i % 4 * 2 & 3) - 2) & 0xfu) << 4 * i;
      return word;
    }
    std::memcpy(&word, from + 4 * index, sizeof word);
    return word ^ (bits == 4 ? 0x88888888 : 0x80808080);
  };
  std::vector<int64_t> key = key_of({levels, scales, zeros});
  key.push_back(bits);
  return reserve(
      lowering, weights, key, 1, columns,
      [=, from = bytes(levels), scale_data = bytes(scales), zero_data = bytes(zeros)](
          char* panel, int64_t, int64_t first, int64_t count) {
        std::memset(panel, 0, weights.panel_bytes);
        for (int64_t block = 0; block < blocks; ++block) {
          for (int64_t j = 0; j < count; ++j) {
            const int64_t source = (first + j) * blocks + block;
            auto* to = reinterpret_cast<uint32_t*>(panel + block * weights.block_bytes()) + j;
            *to = std::bit_cast<uint32_t>(real_at(scale_data, source));
            if (has_zeros)
              *(to += weights.pitch) =
                  std::bit_cast<uint32_t>(real_at(zero_data, source) - static_cast<float>(centre));
            for (int64_t word = 0; word < weights.narrow.block * stored_bits / 32; ++word) {
              *(to += weights.pitch) = word_at(from + source * block_bytes, word);
            }
          }
        }
      });
}

Weights byte_weights(Lowering& lowering, const Tensor& b) {
  const int64_t depth = b.shape[0].factor, words = divide_up(depth, 4),
                pitch = lowering.plan.engine().kernels.panel;
  const int64_t row = b.strides[0].factor, column = b.strides[1].factor,
                panel_bytes = (words + 1) * pitch * 4;
  return reserve(
      lowering, {.form = Weights::Form::kBytes, .pitch = pitch, .panel_bytes = panel_bytes},
      key_of({b}), 1, b.shape[1].factor,
      [=, from = lowering.plan.constant_data(b), flip = b.dtype == ffi::uint8 ? 0x80 : 0](
          char* to, int64_t, int64_t first, int64_t count) {
        std::memset(to, 0, panel_bytes);
        int32_t* const sums = reinterpret_cast<int32_t*>(to) + words * pitch;
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t j = 0; j < count; ++j) {
            const auto level = static_cast<int8_t>(from[k * row + (first + j) * column] ^ flip);
            to[(k / 4 * pitch + j) * 4 + k % 4] = level;
            sums[j] += level;
          }
        }
      });
}

}  // namespace tenon::cpu
