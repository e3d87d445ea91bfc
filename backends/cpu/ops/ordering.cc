// `top_k`, and `argsort`, which is the same with all of the axis.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/ops/ranks.h"
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// Up to this k, the chosen are kept in order. Beyond it they gather, and are thinned now and then.
constexpr int64_t kMostInserted = 24;
constexpr int64_t kFewestByDigits = 128;

// One row, whose elements are only looked at if they could come before the last of the chosen.
class Candidates {
 public:
  Candidates(const Kernels& kernels, DType dtype, bool descends)
      : kernels_(kernels), element_(*element_of(dtype)), flip_(descends ? ~uint64_t{0} : 0) {}

  void start(const char* row, int64_t length) {
    row_ = row;
    length_ = length;
  }

  Ranked at(int64_t position) const { return {key_at(position) ^ flip_, position}; }

  // The first position from `position` on whose element comes before `last`; or the length.
  int64_t next_before(const Ranked& last, int64_t position) const {
    const float sign = flip_ ? 1 : -1;
    for (; position < length_; ++position) {
      if (element_ == Element::kFloat32) {
        position +=
            kernels_.find_reaching(reinterpret_cast<const float*>(row_) + position,
                                   length_ - position, sign, sign * read<float>(last.position));
        if (position == length_) break;
      }
      if (at(position).key < last.key) break;
    }
    return position;
  }

 private:
  template <class T>
  T read(int64_t position) const {
    T x;
    std::memcpy(&x, row_ + position * sizeof(T), sizeof(T));
    return x;
  }

  uint64_t key_at(int64_t position) const {
    if (element_ == Element::kFloat32) return ascending_key(read<float>(position));
    if (element_ == Element::kInt64) return ascending_key(read<int64_t>(position));
    if (element_ == Element::kInt32) return ascending_key(read<int32_t>(position));
    return ascending_key(read<double>(position));
  }

  const Kernels& kernels_;
  const Element element_;
  const uint64_t flip_;
  const char* row_ = nullptr;
  int64_t length_ = 0;
};

// These leave the first k, in order, in `chosen`. It has room for twice as many.
void choose_by_insertion(const Candidates& row, int64_t length, int64_t k, Ranked* chosen) {
  const auto insert = [&](int64_t place, Ranked entry) {
    for (; place > 0 && entry.key < chosen[place - 1].key; --place)
      chosen[place] = chosen[place - 1];
    chosen[place] = entry;
  };
  for (int64_t i = 0; i < k; ++i) insert(i, row.at(i));
  for (int64_t i = row.next_before(chosen[k - 1], k); i < length;
       i = row.next_before(chosen[k - 1], i + 1))
    insert(k - 1, row.at(i));
}

void choose_by_thinning(const Candidates& row, int64_t length, int64_t k, Ranked* chosen) {
  int64_t count = std::min(2 * k, length);
  for (int64_t i = 0; i < count; ++i) chosen[i] = row.at(i);
  for (int64_t next = count; count > k;) {
    std::nth_element(chosen, chosen + k - 1, chosen + count);
    for (count = k; count < 2 * k; ++count, ++next) {
      next = row.next_before(chosen[k - 1], next);
      if (next == length) break;
      chosen[count] = row.at(next);
    }
  }
  std::sort(chosen, chosen + k);
}

// For a whole row. It goes by one byte of the keys at a time, and skips those in which all agree.
void choose_by_digits(const Candidates& row, int64_t length, int64_t /*k*/, Ranked* chosen) {
  Ranked *from = chosen, *to = chosen + length;
  uint64_t varying = 0;
  for (int64_t i = 0; i < length; ++i) {
    from[i] = row.at(i);
    varying |= from[i].key ^ from[0].key;
  }
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xff) == 0) continue;
    int64_t places[256] = {};
    for (int64_t i = 0; i < length; ++i) ++places[from[i].key >> shift & 0xff];
    int64_t start = 0;
    for (int64_t& place : places) start += std::exchange(place, start);
    for (int64_t i = 0; i < length; ++i) to[places[from[i].key >> shift & 0xff]++] = from[i];
    std::swap(from, to);
  }
  if (from != chosen) std::copy_n(from, length, chosen);
}

struct OrderingStep {
  void operator()(const Frame& frame) const {
    const int64_t length = frame(x.shape[1]), count = frame(k), width = x.width();
    if (count == 0) return;
    const Lines rows = frame.lines(x);
    const auto choose = count <= kMostInserted                        ? choose_by_insertion
                        : count == length && count >= kFewestByDigits ? choose_by_digits
                                                                      : choose_by_thinning;
    frame.team.run(frame(x.shape[0]), 20 + length / 4 + count * 40, [&](Share& share) {
      Candidates candidates(frame.kernels, x.dtype, descends);
      auto* const chosen = frame.scratch<Ranked>(share);
      for (int64_t row; share.take(row);) {
        const char* const from = rows.data + row * rows.row;
        candidates.start(from, length);
        choose(candidates, length, count, chosen);
        int64_t* const to = frame.data<int64_t>(positions) + row * count;
        for (int64_t i = 0; i < count; ++i) to[i] = chosen[i].position;
        if (!values) continue;
        char* const copies = frame.data(*values) + row * count * width;
        for (int64_t i = 0; i < count; ++i) {
          width == 4 ? std::memcpy(copies + i * 4, from + to[i] * 4, 4)
                     : std::memcpy(copies + i * 8, from + to[i] * 8, 8);
        }
      }
    });
  }

  View x;  // Rows of float32, float64, int32 or int64.
  Size k;
  bool descends;
  View positions;
  std::optional<View> values = {};
};

void lower_ordering(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const bool is_top_k = node.op == "top_k";
  const View& given = lowering.operand(node, 0);
  const View x = given.dtype == ffi::boolean ? lowering.stored_as(given, ffi::int32)
                                             : lowering.computed(given);
  const int axis = static_cast<int>(node.integer("axis"));
  const Axes order = with_last(x.rank(), axis);
  const Shape shape = lowering.result_shape(node);
  OrderingStep step{.x = as_rows(plan, permuted(x, order)),
                    .k = shape[axis],
                    .descends = node.integer(is_top_k ? "largest" : "descending") != 0,
                    .positions = plan.allocate(ffi::int64, shape, order)};
  std::vector<View> uses = {step.x, step.positions};
  if (is_top_k) {
    step.values = plan.allocate(x.dtype, shape, order);
    uses.push_back(*step.values);
  }
  plan.add(node.op, uses, step, step.k * 2 * sizeof(Ranked));
  if (is_top_k) lowering.define(node, *step.values);
  lowering.define(node, step.positions, node.results.size() - 1);
}

const char* decline_ordering(const Graph& graph, const Node& node) {
  return element_of(graph.operand(node, 0).dtype) ? nullptr : "no kernel for this dtype";
}

constexpr Operation kOrderingOperations[] = {
    {.name = "argsort", .lower = lower_ordering, .decline = decline_ordering},
    {.name = "top_k", .lower = lower_ordering, .decline = decline_ordering},
};

}  // namespace

Operations ordering_operations() { return kOrderingOperations; }

}  // namespace tenon::cpu
