#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon::conformance {

// SplitMix64. A case's name must mean the same numbers everywhere, and the standard library's
// distributions differ between implementations.
class Random {
 public:
  explicit Random(std::string_view seed) {
    for (const char letter : seed) state_ = bits() ^ static_cast<uint8_t>(letter);
  }

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  double real(double low, double high) {
    return low + (high - low) * 0x1p-53 * double(bits() >> 11);
  }
  bool one_in(int count) { return bits() % count == 0; }
  // Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + int64_t(bits() % (high - low + 1)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order;
    for (int64_t i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order[i], order[between(0, i)]);
    }
    return order;
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace tenon::conformance
