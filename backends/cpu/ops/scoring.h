// How attention and its gradient make weights of scores: the scale, the masks and the guard.
#pragma once

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {

// One operand at the sizes of a call, in bytes.
struct Heads {
  Heads(const Frame& frame, const View& x)
      : first(frame.lines(x)),
        batch(frame(x.strides[0]) * x.width()),
        head(frame(x.strides[1]) * x.width()) {
    if (frame(x.shape[3]) == 1) first.column = x.width();
  }

  Lines at(int64_t b, int64_t h, int64_t row = 0) const {
    return {first.data + b * batch + h * head + row * first.row, first.row, first.column};
  }

  Lines first;
  int64_t batch, head;
};

inline float* floats(Lines lines) { return reinterpret_cast<float*>(lines.data); }

struct Scoring {
  enum class Guard { kNone, kEmpty, kNan };

  // The node's masks begin at the operand `first_mask`.
  Scoring(Lowering& lowering, const Node& node, size_t first_mask);

  std::vector<View> uses() const;
  // As in the decomposition, a scale that shrinks goes into the query and one that grows comes
  // last.
  float early_scale() const { return std::abs(scale) < 1 ? scale : 1; }
  float late_scale() const { return std::abs(scale) < 1 ? 1 : scale; }

  Size rows, capacity;  // Of the queries and of the keys.
  std::optional<View> bias, visible, lengths;
  float scale;
  bool is_causal;
  Guard guard = Guard::kNone;
};

// A Scoring at the sizes and addresses of one call.
class Weigher {
 public:
  struct Row {
    int64_t batch, head, index;
    int64_t seen;  // The keys that causality leaves it.
  };

  Weigher(const Frame& frame, const Scoring& scoring);

  // How many an item of the batch has, and how many of those a query sees.
  int64_t keys(int64_t batch) const;
  int64_t seen(int64_t index, int64_t keys) const;

  // Turns a row's products into weights, and gives the sum that they are still to be divided by; or
  // nothing if they count as zeros. `spare` has room for two rows, a pitch apart.
  std::optional<float> exponentiate(const Row& row, float* line, float* spare, int64_t pitch) const;
  // Null if all are.
  const uint8_t* visible(const Row& row, float* spare) const;

 private:
  template <class T>
  const T* mask_row(const std::optional<Heads>& mask, const Row& row, float* spare) const;

  const Frame& frame_;
  const Scoring& scoring_;
  const int64_t rows_, capacity_;
  std::optional<Heads> bias_, visible_;
};

}  // namespace tenon::cpu
