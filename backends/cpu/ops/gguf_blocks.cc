// Weights in GGUF's block formats: decoded, or packed as panels with the same levels and scales.
#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/weights.h"
#include "backends/cpu/plan/maps.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// One block of the file, with each field in bytes of its own. Index 0 is for the scale, and 1 for
// the minimum.
struct GgufBlock {
  uint8_t levels[kWeightsInGroup];
  uint16_t factors[2];  // Float16.
  int8_t parts[2][16];  // In a block of 256, what each part multiplies the factors by.
};

// Each run of bytes holds consecutive levels in its lowest bits, and then in each next bits.
template <int kBytes, int kRun, int kBits>
void add_bit_fields(const uint8_t* __restrict from, int shift, uint8_t* __restrict to) {
  for (int run = 0; run < kBytes; run += kRun) {
    for (int place = 0; place < 8; place += kBits, to += kRun) {
      for (int i = 0; i < kRun; ++i)
        to[i] |= (from[run + i] >> place & ((1 << kBits) - 1)) << shift;
    }
  }
}

template <int kBits, bool kHasMinimum>
void read_block_of_32(const uint8_t* from, GgufBlock& block) {
  std::memcpy(block.factors, from, 2 + 2 * kHasMinimum);
  from += 2 + 2 * kHasMinimum;
  if (kBits == 8) {
    for (int i = 0; i < 32; ++i) block.levels[i] = from[i] ^ 0x80;
    return;
  }
  for (int i = 0; i < 4; ++i) {
    // Copies a byte to all eight, keeps another bit of each, and carries that to the fifth place.
    const uint64_t bits = kBits == 5 ? from[i] * 0x0101010101010101u & 0x8040201008040201u : 0;
    const uint64_t high = (bits + 0x7f7f7f7f7f7f7f7fu) >> 3 & 0x1010101010101010u;
    std::memcpy(block.levels + 8 * i, &high, sizeof high);
  }
  add_bit_fields<16, 16, 4>(from + (kBits == 5 ? 4 : 0), 0, block.levels);
}

template <int kBits>
void read_block_of_eight_parts(const uint8_t* from, GgufBlock& block) {
  std::memcpy(block.factors, from, 4);
  block.factors[1] ^= 0x8000;  // The file's minimums are subtracted.
  for (int which = 0; which < 2; ++which) {
    for (int i = 0; i < 4; ++i) {
      const int first = from[4 + 4 * which + i], last = from[12 + i] >> 4 * which & 0xf;
      block.parts[which][i] = static_cast<int8_t>(first & 0x3f);
      block.parts[which][i + 4] = static_cast<int8_t>(last | first >> 6 << 4);
    }
  }
  std::memset(block.levels, 0, kWeightsInGroup);
  if (kBits == 5) add_bit_fields<32, 32, 1>(from + 16, 4, block.levels);
  add_bit_fields<128, 32, 4>(from + (kBits == 5 ? 48 : 16), 0, block.levels);
}

void read_block_of_sixteen_parts(const uint8_t* from, GgufBlock& block) {
  std::memset(block.levels, 0, kWeightsInGroup);
  add_bit_fields<128, 64, 4>(from, 0, block.levels);
  add_bit_fields<64, 32, 2>(from + 128, 4, block.levels);
  std::memcpy(block.parts[0], from + 192, 16);
  std::memcpy(block.factors, from + 208, 2);
}

struct GgufFormat {
  std::string_view name;
  int64_t bytes;
  NarrowFormat packed;
  void (*read)(const uint8_t* from, GgufBlock& block);

  bool has_parts() const { return packed.scale_bytes == 1; }
  int64_t weights() const { return has_parts() ? kWeightsInGroup : packed.block; }
};

constexpr GgufFormat kGgufFormats[] = {
    {"q4_0", 18, {.bits = 4, .block = 32, .scale_bytes = 2}, read_block_of_32<4, false>},
    {"q4_1",
     20,
     {.bits = 4, .has_zeros = true, .block = 32, .scale_bytes = 2},
     read_block_of_32<4, true>},
    {"q5_0", 22, {.bits = 5, .block = 32, .scale_bytes = 2}, read_block_of_32<5, false>},
    {"q5_1",
     24,
     {.bits = 5, .has_zeros = true, .block = 32, .scale_bytes = 2},
     read_block_of_32<5, true>},
    {"q8_0", 34, {.bits = 8, .block = 32, .scale_bytes = 2}, read_block_of_32<8, false>},
    {"q4_k",
     144,
     {.bits = 4, .has_zeros = true, .block = 32, .scale_bytes = 1},
     read_block_of_eight_parts<4>},
    {"q5_k",
     176,
     {.bits = 5, .has_zeros = true, .block = 32, .scale_bytes = 1},
     read_block_of_eight_parts<5>},
    {"q6_k", 210, {.bits = 6, .block = 16, .scale_bytes = 1}, read_block_of_sixteen_parts},
};

const GgufFormat& gguf_format_of(const Node& node) {
  const auto found = std::ranges::find(kGgufFormats, node.text("format"), &GgufFormat::name);
  if (found != std::end(kGgufFormats)) return *found;
  throw ffi::Error("ValueError", "there is no block format \"" + node.text("format") + "\"");
}

// Writes one column of a block's rows of words.
void pack_levels(const uint8_t* levels, const NarrowFormat& format, int64_t pitch, uint32_t* to) {
  const int count = static_cast<int>(format.block / 4), bits = format.bits;
  uint32_t quads[8];
  std::memcpy(quads, levels, sizeof quads / 2);
  if (count == 8) std::memcpy(quads + 4, levels + 16, sizeof quads / 2);
  if (bits == 8) {
    for (int i = 0; i < count; ++i) to[i * pitch] = quads[i];
    return;
  }
  for (int i = 0; i < count; i += 2, to += pitch) {
    *to = (quads[i] & 0x0f0f0f0f) | (quads[i + 1] & 0x0f0f0f0f) << 4;
  }
  if (bits == 4) return;
  uint32_t high = 0;
  for (int i = 0; i < count; ++i) high |= (quads[i] >> 4 & 0x0f0f0f0f) << i * (bits - 4);
  *to = high;
}

// Writes one block of the file as a column of the panel's rows from `to` on.
void pack_gguf_block(const GgufBlock& block, const GgufFormat& format, int64_t column,
                     int64_t pitch, char* to) {
  const NarrowFormat& packed = format.packed;
  const int header_rows = 1 + packed.has_zeros;
  for (int row = 0; row < header_rows; ++row, to += 2 * pitch) {
    std::memcpy(to + 2 * column, &block.factors[row], 2);
  }
  for (int64_t first = 0, part = 0; first < format.weights(); first += packed.block, ++part) {
    for (int row = 0; format.has_parts() && row < header_rows; ++row, to += pitch) {
      to[column] = block.parts[row][part];
    }
    pack_levels(block.levels + first, packed, pitch, reinterpret_cast<uint32_t*>(to) + column);
    to += packed.block * packed.bits / 8 * pitch;
  }
}

void decode_gguf_block(GgufBlock& block, const GgufFormat& format, MapKernel widen, float* to) {
  const NarrowFormat& packed = format.packed;
  float factors[2];
  const Lines lines[2] = {{reinterpret_cast<char*>(factors), 0, 4},
                          {reinterpret_cast<char*>(block.factors), 0, 2}};
  widen(lines, 1, 2);
  const int zero = packed.has_zeros ? 0 : 1 << (packed.bits - 1);
  for (int64_t first = 0, part = 0; first < format.weights(); first += packed.block, ++part) {
    const auto factor = [&](int which) {
      return factors[which] * static_cast<float>(format.has_parts() ? block.parts[which][part] : 1);
    };
    const float scale = factor(0), minimum = packed.has_zeros ? factor(1) : -0.f;
    for (int64_t k = first; k < first + packed.block; ++k) {
      to[k] = static_cast<float>(block.levels[k] - zero) * scale + minimum;
    }
  }
}

void lower_decode_blocks(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const GgufFormat& format = gguf_format_of(node);
  const View blocks = dense(plan, lowering.operand(node, 0));
  const View result = lowering.allocate_result(node, ffi::float32);
  const MapKernel widen = find_map(plan.kernels(), "convert", ffi::float16, ffi::float32)->kernel;
  plan.add(node.op, {blocks, result}, [=, &format, bytes = blocks.count()](const Frame& frame) {
    frame.team.for_each(frame(bytes) / format.bytes, format.weights(), [&](int64_t i) {
      GgufBlock block = {};
      format.read(frame.data<uint8_t>(blocks) + i * format.bytes, block);
      decode_gguf_block(block, format, widen, frame.data<float>(result) + i * format.weights());
    });
  });
}

constexpr Operation kGgufBlockOperations[] = {
    {.name = "decode_blocks", .lower = lower_decode_blocks},
};

}  // namespace

Operations gguf_block_operations() { return kGgufBlockOperations; }

Weights gguf_weights(Lowering& lowering, const ProductFormat& format, const Node& node) {
  const GgufFormat& stored = gguf_format_of(node);
  const View& blocks = lowering.operand(node, 1);
  const int64_t row_bytes = fixed(blocks.shape[1]), count = row_bytes / stored.bytes;
  Weights weights{
      .format = &format, .pitch = lowering.plan.kernels().panel, .narrow = stored.packed};
  const int64_t pitch = weights.pitch;
  const int64_t factor_bytes = stored.has_parts() ? (1 + stored.packed.has_zeros) * 2 * pitch : 0;
  const int64_t step =
      factor_bytes + stored.weights() / stored.packed.block * weights.block_bytes();
  weights.panel_bytes = count * step;

  const auto* const bytes = reinterpret_cast<const uint8_t*>(lowering.plan.constant_data(blocks));
  const auto fill = [=, &stored](char* panel, int64_t, int64_t first, int64_t columns) {
    if (columns < pitch) std::memset(panel, 0, count * step);
    GgufBlock block;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        stored.read(bytes + (first + j) * row_bytes + i * stored.bytes, block);
        pack_gguf_block(block, stored, j, pitch, panel + i * step);
      }
    }
  };
  return reserve_panels(lowering, weights, {blocks}, 1, fixed(blocks.shape[0]), fill);
}

}  // namespace tenon::cpu
