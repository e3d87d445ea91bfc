// AMX's tile instructions, and a twin in plain loops that runs anywhere. Each of the eight tiles
// has 16 rows of 64 bytes.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace tenon::cpu {

inline constexpr int kTileHeight = 16, kTileWords = 16;

#if defined(__AVX512F__)
// In assembly, since g++ 12 drops the stores that fill a configuration before its own intrinsic.
struct AmxTiles {
  AmxTiles() {
    struct alignas(64) Configuration {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles() { asm volatile("tilerelease"); }

  template <int kTile>
  void load(const void* from, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kTile>
  void store(void* to, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kC, int kA, int kB>
  void add_bfloat16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
  template <int kC, int kA, int kB>
  void add_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
};
#endif

class PlainTiles {
 public:
  template <int kTile>
  void load(const void* from, int64_t pitch) {
    for (int i = 0; i < kTileHeight; ++i) {
      std::memcpy(tiles_[kTile][i], static_cast<const char*>(from) + i * pitch, 4 * kTileWords);
    }
  }
  template <int kTile>
  void store(void* to, int64_t pitch) {
    for (int i = 0; i < kTileHeight; ++i) {
      std::memcpy(static_cast<char*>(to) + i * pitch, tiles_[kTile][i], 4 * kTileWords);
    }
  }
  template <int kC, int kA, int kB>
  void add_bfloat16() {
    add(kC, kA, kB, [](uint32_t sum, uint32_t a, uint32_t b) {
      const auto real = [](uint32_t bits) { return std::bit_cast<float>(bits); };
      return std::bit_cast<uint32_t>(real(sum) + real(a << 16) * real(b << 16) +
                                     real(a & 0xffff0000) * real(b & 0xffff0000));
    });
  }
  template <int kC, int kA, int kB>
  void add_bytes() {
    add(kC, kA, kB, [](uint32_t sum, uint32_t a, uint32_t b) {
      for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * int8_t(b >> shift);
      return sum;
    });
  }

 private:
  template <class Dot>
  [[gnu::noinline]] void add(int c, int a, int b, Dot dot) {
    for (int i = 0; i < kTileHeight; ++i) {
      for (int k = 0; k < kTileWords; ++k) {
        for (int j = 0; j < kTileWords; ++j) {
          tiles_[c][i][j] = dot(tiles_[c][i][j], tiles_[a][i][k], tiles_[b][k][j]);
        }
      }
    }
  }

  uint32_t tiles_[8][kTileHeight][kTileWords];
};

}  // namespace tenon::cpu
