// Threefry-2x32, with a counter in each lane.
#pragma once

#include "backends/cpu/kernels/packet.h"

namespace tenon::cpu {

[[gnu::flatten]] inline void threefry(const uint32_t* key, uint64_t first, int64_t count,
                                      uint32_t* high, uint32_t* low) {
  constexpr int kTurns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const uint32_t keys[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1bd11bda};
  UnsignedWords lanes = {};
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  for_each_vector(count, [&](int64_t at, int64_t n) {
    const uint64_t counter = first + at;
    UnsignedWords b = lanes + static_cast<uint32_t>(counter);
    UnsignedWords a = static_cast<uint32_t>(counter >> 32) - UnsignedWords(b < lanes) + keys[0];
    b += keys[1];
    TENON_UNROLL
    for (uint32_t round = 0; round < 5; ++round) {
      TENON_UNROLL
      for (const int turn : kTurns[round % 2]) {
        a += b;
        b = (b << turn | b >> (32 - turn)) ^ a;
      }
      a += keys[(round + 1) % 3];
      b += keys[(round + 2) % 3] + round + 1;
    }
    store(reinterpret_cast<float*>(high + at), Packet(a), n);
    store(reinterpret_cast<float*>(low + at), Packet(b), n);
  });
}

}  // namespace tenon::cpu
