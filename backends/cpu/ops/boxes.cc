// `suppress_boxes`. Only the boxes whose scores are high enough are ranked, and only as far as
// needed.
#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/ranks.h"
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// Four boxes, or one box four times.
struct FourBoxes {
  using Floats [[gnu::vector_size(16)]] = float;

  // These give a NaN that is in a.
  static Floats greater(Floats a, Floats b) { return a < b ? b : a; }
  static Floats lesser(Floats a, Floats b) { return b < a ? b : a; }

  static FourBoxes repeating(const char* corners) {
    float given[4];
    std::memcpy(given, corners, sizeof given);
    FourBoxes box{.low = {Floats{} + given[0], Floats{} + given[1]},
                  .high = {Floats{} + given[2], Floats{} + given[3]}};
    box.area = box.shared_area(box);
    return box;
  }

  Floats shared_area(const FourBoxes& other) const {
    const auto side = [&](int i) {
      return greater(lesser(high[i], other.high[i]) - greater(low[i], other.low[i]), Floats{});
    };
    return side(0) * side(1);
  }

  // A coordinate that is NaN makes an area NaN, and so the overlap.
  bool overlaps(const FourBoxes& other, float most) const {
    const Floats shared = shared_area(other);
    using Halves [[gnu::vector_size(16)]] = int64_t;
    const auto is_over = Halves(shared / (area + other.area - shared) > most);
    return (is_over[0] | is_over[1]) != 0;
  }

  void put(int lane, const FourBoxes& box) {
    for (const int i : {0, 1}) {
      low[i][lane] = box.low[i][0];
      high[i][lane] = box.high[i][0];
    }
    area[lane] = box.area[0];
  }

  Floats low[2], high[2], area;
};

float float_at(const char* data) {
  float x;
  std::memcpy(&x, data, sizeof x);
  return x;
}

struct SuppressionStep {
  // A thread's scratch memory holds the candidates, and then the boxes that are kept.
  Size scratch_bytes() const {
    return scores.shape[2] * sizeof(Ranked) + ceil_div(scores.shape[2], 4) * sizeof(FourBoxes);
  }

  void operator()(const Frame& frame) const {
    const int64_t classes = frame(scores.shape[1]), count = frame(scores.shape[2]);
    const int64_t k = frame(result.shape[2]);
    const float most = float_at(frame.data(most_overlap));
    const auto is_later = [](const Ranked& a, const Ranked& b) { return b < a; };
    frame.team.run(frame(scores.shape[0]) * classes, 50 + count, [&](Share& share) {
      auto* const heap = frame.scratch<Ranked>(share);
      auto* const kept = reinterpret_cast<FourBoxes*>(heap + count);
      for (int64_t row; share.take(row);) {
        const char* const corners = frame.data(boxes) + row / classes * count * 4 * sizeof(float);
        int64_t* const positions = frame.data<int64_t>(result) + row * k;
        Ranked* end =
            gather_candidates(frame, frame.data<float>(scores) + row * count, count, heap);
        std::make_heap(heap, end, is_later);
        int64_t taken = 0;
        while (taken < k && end != heap) {
          std::pop_heap(heap, end--, is_later);
          const auto box = FourBoxes::repeating(corners + end->position * 4 * sizeof(float));
          const auto hides = [&](const FourBoxes& others) { return box.overlaps(others, most); };
          if (std::any_of(kept, kept + divide_up(taken, 4), hides)) continue;
          if (taken % 4 == 0) kept[taken / 4] = box;
          kept[taken / 4].put(static_cast<int>(taken % 4), box);
          positions[taken++] = end->position;
        }
        std::fill(positions + taken, positions + k, -1);
      }
    });
  }

  // Returns the end of what it wrote.
  Ranked* gather_candidates(const Frame& frame, const float* row, int64_t count, Ranked* to) const {
    const float least = float_at(frame.data(least_score));
    for (int64_t i = 0; i < count; ++i) {
      const float score = float_at(reinterpret_cast<const char*>(row + i));
      if (score > least) {
        *to++ = {.key = ~ascending_key(score), .position = i};
      } else {
        i += frame.kernels.find_reaching(row + i + 1, count - i - 1, 1, least);
      }
    }
    return to;
  }

  View boxes, scores, least_score, most_overlap;  // Dense float32.
  View result;
};

void lower_suppress_boxes(Lowering& lowering, const Node& node) {
  std::vector<View> uses;
  for (const int value : node.operands) {
    uses.push_back(dense(lowering.plan, lowering.computed(lowering.view(value))));
  }
  const SuppressionStep step{.boxes = uses[0],
                             .scores = uses[1],
                             .least_score = uses[2],
                             .most_overlap = uses[3],
                             .result = lowering.allocate_result(node, ffi::int64)};
  uses.push_back(step.result);
  lowering.plan.add(node.op, uses, step, step.scratch_bytes());
}

constexpr Operation kBoxOperations[] = {
    {.name = "suppress_boxes", .lower = lower_suppress_boxes, .decline = unless_float},
};

}  // namespace

Operations box_operations() { return kBoxOperations; }

}  // namespace tenon::cpu
