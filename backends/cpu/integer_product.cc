// matmul_integer.
#include <emmintrin.h>

#include <algorithm>

#include "backends/cpu/product.h"

namespace tenon::cpu {
namespace {

// The kernel multiplies u8 by i8, so an operand of the other type moves by 128, with its zero
// point.
struct IntegerProduct {
  void operator()(const Frame& frame) const {
    const int64_t depth = frame(a.shape[1]), words = divide_up(depth, 4);
    const Tiling tiling(frame, 1, frame(a.shape[0]), frame(b_zero.shape[0]), words);
    frame.team.run(tiling.tasks, tiling.nanoseconds, [&](Share& share) {
      int32_t row_zeros[Tiling::kMaxRows], row_sums[Tiling::kMaxRows],
          column_zeros[Tiling::kStrip] = {};
      auto* const rows = frame.scratch<uint8_t>(share);
      for (int64_t task, prepared = -1; share.take(task);) {
        const Patch patch = tiling[task];
        if (std::exchange(prepared, patch.row) != patch.row)
          prepare_rows(frame, patch, rows, row_zeros, row_sums);
        for (int64_t j = 0; j < patch.columns; ++j) {
          column_zeros[j] = static_cast<int8_t>(
              frame.data(b_zero)[(patch.column + j) * frame(b_zero.strides[0])] ^
              (b_zero.dtype == ffi::uint8 ? 0x80 : 0));
        }
        for (int64_t j = 0; j < patch.columns; j += weights.pitch) {
          const int64_t column = patch.column + j;
          const auto* const panel = reinterpret_cast<const int32_t*>(
              frame.data(weights.tensor) + column / weights.pitch * weights.panel_bytes);
          frame.kernels.multiply_bytes(
              {patch.rows, std::min(weights.pitch, patch.columns - j), words, rows, panel,
               reinterpret_cast<int32_t*>(epilogue.target(frame, patch.row, column)),
               epilogue.pitch(frame), row_zeros, row_sums, column_zeros + j,
               panel + words * weights.pitch});
        }
        epilogue.finish(frame, patch.row, patch.column, patch.rows, patch.columns);
      }
    });
  }

  void prepare_rows(const Frame& frame, const Patch& patch, uint8_t* to, int32_t* zeros,
                    int32_t* sums) const {
    const int64_t depth = frame(a.shape[1]), pitch = round_up(depth, 4);
    const uint8_t flip = a.dtype == ffi::int8 ? 0x80 : 0;
    const bool widens = frame.kernels.widens_bytes();
    for (int64_t i = 0; i < patch.rows; ++i, to += pitch << widens) {
      const uint8_t* const from = frame.data<uint8_t>(a) + (patch.row + i) * frame(a.strides[0]);
      zeros[i] = frame.data<uint8_t>(a_zero)[(patch.row + i) * frame(a_zero.strides[0])] ^ flip;
      sums[i] = static_cast<int32_t>(copy_and_sum(from, to, depth, flip) - zeros[i] * depth);
      std::fill(to + depth, to + pitch, 0);
      if (widens) widen_in_place(reinterpret_cast<uint32_t*>(to), pitch / 4);
    }
  }

  // From the end, so that no word is overwritten before it is read.
  static void widen_in_place(uint32_t* words, int64_t count) {
    for (; count % 4 != 0; --count) {
      const uint32_t word = words[count - 1];
      words[2 * count - 2] = word & 0xff00ff;
      words[2 * count - 1] = word >> 8 & 0xff00ff;
    }
    auto* const vectors = reinterpret_cast<__m128i*>(words);
    for (int64_t i = count / 4; i-- > 0;) {
      const __m128i bytes = _mm_loadu_si128(vectors + i);
      const __m128i even = bytes & _mm_set1_epi16(0xff), odd = _mm_srli_epi16(bytes, 8);
      _mm_storeu_si128(vectors + 2 * i, _mm_unpacklo_epi32(even, odd));
      _mm_storeu_si128(vectors + 2 * i + 1, _mm_unpackhi_epi32(even, odd));
    }
  }

  static int64_t copy_and_sum(const uint8_t* from, uint8_t* to, int64_t count, uint8_t flip) {
    __m128i halves = _mm_setzero_si128();
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)) ^
                            _mm_set1_epi8(static_cast<char>(flip));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), bytes);
      halves += _mm_sad_epu8(bytes, _mm_setzero_si128());
    }
    int64_t sum = halves[0] + halves[1];
    for (; i < count; ++i) sum += to[i] = from[i] ^ flip;
    return sum;
  }

  Tensor a, a_zero, b_zero;  // The zero points are vectors, for the rows and for the columns.
  Weights weights;
  Epilogue epilogue;
};

void lower_matmul_integer(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const Tensor &left = lowering.operand(node, 0), &right = lowering.operand(node, 1);
  const Tensor a = as_rows(plan, left);
  const Tensor a_zero = reshape(
      plan,
      axes_of(broadcast(plan.sizes, lowering.operand(node, 2), left.shape), 0, left.rank() - 1),
      {a.shape[0]});
  const Tensor b_zero =
      axes_of(broadcast(plan.sizes, lowering.operand(node, 3), right.shape), 1, 2);
  const IntegerProduct product{
      a, a_zero, b_zero, byte_weights(lowering, right),
      Epilogue(lowering, node, row_major(left.rank()), /*product_helps=*/false)};
  std::vector<Tensor> uses = product.epilogue.uses();
  uses.insert(uses.end(), {a, a_zero, b_zero, product.weights.tensor});
  plan.add(uses, product, plan.sizes.round_up(a.shape[1], 4) * (2 * Tiling::kMaxRows));
}

const char* decline_matmul_integer(const Graph& graph, const Node& node) {
  const plugins::Value &b = graph.operand(node, 1), &a_zero = graph.operand(node, 2),
                       &b_zero = graph.operand(node, 3);
  if (!b.constant || b.rank() != 2 || b.shape[0] == 0)
    return "its kernel is for a constant matrix of weights";
  const bool varies_with_depth = (a_zero.rank() > 0 && a_zero.shape.back() != 1) ||
                                 (b_zero.rank() > 1 && b_zero.shape[0] != 1);
  return varies_with_depth ? "its kernel is for one zero point in each row and column" : nullptr;
}

constexpr Operation kIntegerOperations[] = {
    {"matmul_integer", lower_matmul_integer, decline_matmul_integer, 0, true},
};

}  // namespace

Operations integer_operations() { return kIntegerOperations; }

}  // namespace tenon::cpu
