// Products on the tiles of tiles.h, from the same panels as the other kernels. Tiles 0 to 3 hold a
// square of 32 by 32 sums, 4 and 5 its rows of a, and 6 and 7 its columns of b.
#pragma once

#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/tiles.h"

namespace tenon::cpu {

template <class Tiles, bool kIsBytes>
class TileProduct {
 public:
  explicit TileProduct(const PanelProduct& job) : job_(job) {}

  void run() {
    for (int64_t row = 0; row < job_.rows; row += kSide) {
      const int64_t rows = lesser(kSide, job_.rows - row);
      for (int64_t column = 0; column < job_.columns; column += kSide) {
        const int64_t columns = lesser(kSide, job_.columns - column);
        start_sums(row, rows, column, columns);
        multiply_square(row, rows, column);
        finish_sums(*job_.finish, sums_[0], kSide, job_.row + row, job_.column + column, rows,
                    columns);
      }
    }
  }

 private:
  static constexpr int kSide = 2 * kTileHeight;

  int32_t sum_of_row(int64_t row) const {
    uint32_t total = 0;
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      const auto* const bytes = reinterpret_cast<const uint8_t*>(left_run(job_, row, tap));
      for (int64_t k = 0; k < 4 * job_.depth; ++k) total += bytes[k];
    }
    return static_cast<int32_t>(total);
  }

  void start_sums(int64_t row, int64_t rows, int64_t column, int64_t columns) {
    std::memset(sums_, 0, sizeof sums_);
    for (int64_t i = 0; i < rows && (kIsBytes || job_.accumulates); ++i) {
      const int32_t row_sum = kIsBytes && job_.zeros->right ? sum_of_row(row + i) : 0;
      for_each_vector(columns, [&](int64_t at, int64_t lanes) {
        store(sums_[i] + at,
              kIsBytes ? Packet(zero_point_terms(*job_.zeros, row + i, column + at, row_sum))
                       : load(job_.c + (row + i) * job_.c_pitch + column + at, lanes));
      });
    }
  }

  // A tile is read where it lies if it is whole and its rows are evenly spaced. Otherwise it is
  // gathered, with zeros for what it lacks.
  void load_left(int64_t row, int64_t rows, int64_t tap, int64_t k, int64_t words) {
    const char* from = left_run(job_, row, tap) + 4 * k;
    int64_t pitch = job_.a_pitch;
    if (job_.windows || rows < kSide || words < kTileWords) {
      std::memset(left_, 0, sizeof left_);
      for (int64_t i = 0; i < rows; ++i) {
        std::memcpy(left_[i], left_run(job_, row + i, tap) + 4 * k, 4 * words);
      }
      from = reinterpret_cast<const char*>(left_);
      pitch = sizeof left_[0];
    }
    tiles_.template load<4>(from, pitch);
    tiles_.template load<5>(from + kTileHeight * pitch, pitch);
  }

  void load_right(int64_t first, int64_t words, int64_t column) {
    const float* from = job_.b + first * job_.b_pitch + column;
    int64_t pitch = job_.b_pitch;
    if (words < kTileWords || column + kSide > pitch) {
      std::memset(right_, 0, sizeof right_);
      for (int64_t k = 0; k < words; ++k) {
        std::memcpy(right_[k], from + k * pitch, 4 * lesser(kSide, pitch - column));
      }
      from = right_[0];
      pitch = kSide;
    }
    tiles_.template load<6>(from, 4 * pitch);
    tiles_.template load<7>(from + kTileWords, 4 * pitch);
  }

  // Calls `visit.operator()<tile>(its sums)` for the four tiles of sums.
  template <class Visit>
  TENON_INLINE void for_each_quarter(Visit visit) {
    visit.template operator()<0>(sums_[0]);
    visit.template operator()<1>(sums_[0] + kTileWords);
    visit.template operator()<2>(sums_[kTileHeight]);
    visit.template operator()<3>(sums_[kTileHeight] + kTileWords);
  }

  void multiply_square(int64_t row, int64_t rows, int64_t column) {
    for_each_quarter([&]<int kTile>(float* sums) { tiles_.template load<kTile>(sums, 4 * kSide); });
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      for (int64_t k = 0; k < job_.depth; k += kTileWords) {
        const int64_t words = lesser(kTileWords, job_.depth - k);
        load_left(row, rows, tap, k, words);
        load_right(tap * job_.depth + k, words, column);
        for_each_quarter([&]<int kTile>(float*) {
          if constexpr (kIsBytes) {
            tiles_.template add_bytes<kTile, 4 + kTile / 2, 6 + kTile % 2>();
          } else {
            tiles_.template add_bfloat16<kTile, 4 + kTile / 2, 6 + kTile % 2>();
          }
        });
      }
    }
    for_each_quarter(
        [&]<int kTile>(float* sums) { tiles_.template store<kTile>(sums, 4 * kSide); });
  }

  const PanelProduct& job_;
  Tiles tiles_;
  alignas(64) float sums_[kSide][kSide];
  alignas(64) float left_[kSide][kTileWords];
  alignas(64) float right_[kTileWords][kSide];
};

// The job has no bias, addend or relu.
template <class Tiles, bool kIsBytes>
void multiply_on_tiles(const PanelProduct& job) {
  const Finish only_store{
      .stages = nullptr,
      .count = 0,
      .result = {reinterpret_cast<char*>(job.c), 4 * job.c_pitch, 4},
      .element = Element::kFloat32,
  };
  PanelProduct finished = job;
  if (!job.finish) {
    finished.finish = &only_store;
    finished.row = finished.column = 0;
  }
  TileProduct<Tiles, kIsBytes>(finished).run();
}

}  // namespace tenon::cpu
