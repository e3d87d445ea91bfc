// Counter-based random words.
#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

void lower_random_bits(Lowering& lowering, const Node& node) {
  static constexpr int64_t kAtOnce = 1024;
  Plan& plan = lowering.plan;
  const View keys = dense(plan, lowering.operand(node, 0)),
             firsts = dense(plan, lowering.operand(node, 1));
  const View result = lowering.allocate_result(node, ffi::int32);
  const Size streams = firsts.count(), length = plan.sizes().of(node.dim("count"));
  plan.add(node.op, {keys, firsts, result}, [=, words = node.integer("words")](const Frame& frame) {
    const int64_t count = frame(length), runs = divide_up(count, kAtOnce);
    frame.team.for_each(
        frame(streams) * runs, 30 + std::min(count, kAtOnce) / 2, [&](int64_t task) {
          const int64_t stream = task / runs, start = task % runs * kAtOnce,
                        run = std::min(kAtOnce, count - start);
          uint32_t key[2], high[kAtOnce], low[kAtOnce];
          uint64_t first;
          std::memcpy(key, frame.data(keys) + stream * sizeof key, sizeof key);
          std::memcpy(&first, frame.data(firsts) + stream * sizeof first, sizeof first);
          frame.kernels.threefry(key, first + start, run, high, low);
          uint32_t* const to = frame.data<uint32_t>(result) + (stream * count + start) * words;
          if (words == 1) {
            std::transform(high, high + run, low, to, std::bit_xor());
            return;
          }
          for (int64_t i = 0; i < run; ++i) {
            to[2 * i] = high[i];
            to[2 * i + 1] = low[i];
          }
        });
  });
}

constexpr Operation kRandomOperations[] = {{.name = "random_bits", .lower = lower_random_bits}};

}  // namespace

Operations random_operations() { return kRandomOperations; }

}  // namespace tenon::cpu
