// Rotary position embedding, a row at a time.
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

void lower_rotary(Lowering& lowering, const Node& node) {
  const View x = lowering.staged(lowering.operand(node, 0), ffi::float32, 1);
  const int last = x.rank() - 1;
  Shape pairs = x.shape;
  pairs[last] = ceil_div(pairs[last], 2);
  const auto factors = [&](size_t operand) {
    const View& given = lowering.operand(node, operand);
    Shape whole_rows = given.shape;
    whole_rows[last] = pairs[last];
    return broadcast(lowering.staged(broadcast(given, whole_rows), ffi::float32, 1), pairs);
  };
  const std::vector<View> uses = {lowering.allocate_result(node, ffi::float32), x, factors(1),
                                  factors(2)};
  // The walk's elements are the first of each row.
  std::vector<View> starts;
  for (const View& each : uses) starts.push_back(axes_of(each, 0, last));
  const auto kernel = [walk = Walk(starts), length = pairs[last],
                       interleaved = node.integer("interleaved") != 0](const Frame& frame) {
    const int64_t count = frame(length);
    const int cost = static_cast<int>(std::min<int64_t>(6 * count, 1 << 20));
    walk.run(frame, cost, [&](const Lines* lines, int64_t rows, int64_t columns) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) {
          const auto row = [&](int which) {
            const Lines& own = lines[which];
            return reinterpret_cast<float*>(own.data + i * own.row + j * own.column);
          };
          frame.kernels.rotate(row(1), row(2), row(3), row(0), count, interleaved);
        }
      }
    });
  };
  lowering.plan.add(node.op, uses, kernel);
}

constexpr Operation kRotaryOperations[] = {
    {.name = "rotary", .lower = lower_rotary, .decline = unless_float},
};

}  // namespace

Operations rotary_operations() { return kRotaryOperations; }

}  // namespace tenon::cpu
