#include "runtime/execution/merged_call.h"

#include <algorithm>
#include <cstring>

#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

constexpr size_t kAlignment = 64;

// On a device, larger operands that lie apart are taken to differ.
constexpr size_t kMostBytesFetched = 4096;

bool are_same(const RuntimeValue& a, const RuntimeValue& b, Queues& queues) {
  if (!std::ranges::equal(a.shape(), b.shape())) return false;
  if (a.tensor.data == b.tensor.data && a.tensor.byte_offset == b.tensor.byte_offset &&
      std::ranges::equal(a.strides(), b.strides())) {
    return true;
  }
  if (!a.is_dense() || !b.is_dense()) return false;
  if (!a.memory) return std::memcmp(a.address(), b.address(), a.bytes()) == 0;
  return a.bytes() <= kMostBytesFetched &&
         are_same(queues.clone(a, nullptr), queues.clone(b, nullptr), queues);
}

// An operand or a result for all the members together.
class Joined {
 public:
  Joined(Slot slot, int axis, std::span<const Member> members)
      : slot_(slot), axis_(axis), members_(members) {
    const RuntimeValue& first = members[0].frame->values[slot];
    whole = RuntimeValue(first.dtype(), first.shape());
    if (axis < 0) return;
    for (const Member& member : members.subspan(1))
      whole.shape()[axis] += member.frame->values[slot].shape()[axis];
    whole.make_dense();
    for (int outer = 0; outer < axis; ++outer) blocks_ *= whole.shape()[outer];
  }

  void gather() const {
    for_each_part([&](const RuntimeValue& part, int64_t start) {
      if (part.is_dense() && !whole.memory) return copy_blocks(part, start, /*into_whole=*/true);
      queues().copy(place_of(part, start), part);
    });
  }

  void scatter() const {
    if (axis_ >= 0) {
      return for_each_part([&](const RuntimeValue& part, int64_t start) {
        if (!whole.memory) return copy_blocks(part, start, /*into_whole=*/false);
        queues().copy(part, place_of(part, start));
      });
    }
    for (const Member& member : members_) queues().copy(member.frame->values[slot_], whole);
  }

  RuntimeValue whole;

 private:
  Queues& queues() const { return *members_[0].frame->executor.queues; }

  RuntimeValue place_of(const RuntimeValue& part, int64_t start) const {
    RuntimeValue place = whole;
    place.narrow(axis_, start, part.shape()[axis_]);
    return place;
  }

  template <class Visit>
  void for_each_part(Visit visit) const {
    int64_t start = 0;
    for (const Member& member : members_) {
      const RuntimeValue& part = member.frame->values[slot_];
      visit(part, start);
      start += part.shape()[axis_];
    }
  }

  void copy_blocks(const RuntimeValue& part, int64_t start, bool into_whole) const {
    const size_t step = whole.strides()[axis_] * size_of(whole.dtype());
    const size_t bytes = part.shape()[axis_] * step;
    for (int64_t block = 0; bytes > 0 && block < blocks_; ++block) {
      char* const own = part.address() + block * bytes;
      char* const joined = whole.address() + (block * whole.shape()[axis_] + start) * step;
      into_whole ? std::memcpy(joined, own, bytes) : std::memcpy(own, joined, bytes);
    }
  }

  Slot slot_;
  int axis_;
  std::span<const Member> members_;
  int64_t blocks_ = 1;  // The product of the sizes before the axis.
};

void place_together(std::span<Joined> all, Executor& executor, const Backend* memory) {
  const auto room = [](const Joined& each) {
    return (each.whole.bytes() + kAlignment - 1) / kAlignment * kAlignment;
  };
  size_t total = 0;
  for (const Joined& each : all) total += room(each);
  void* const base = executor.merged[memory].reserve(total, executor.queues->for_memory(memory));
  size_t offset = 0;
  for (Joined& each : all) {
    each.whole.place(base, offset, memory);
    offset += room(each);
  }
}

void call(const Step& step, const Merge& merge, std::span<const Member> members, Launch& launch) {
  Frame& leader = *members[0].frame;
  const auto own = leader.arguments.begin() + static_cast<ptrdiff_t>(step.arguments);
  std::vector<TenonValue> arguments(own, own + 1 + std::ssize(merge.axes));
  std::vector<Joined> joined;
  joined.reserve(merge.axes.size());  // The arguments point into it.
  for (size_t i = 0; i < merge.axes.size(); ++i) {
    const bool is_operand = i < step.operands.size();
    if (is_operand && merge.axes[i] < 0) continue;
    const Slot slot = is_operand ? step.operands[i] : step.results[i - step.operands.size()];
    arguments[1 + i] =
        tenon_tensor_view(&joined.emplace_back(slot, merge.axes[i], members).whole.tensor);
  }
  place_together(joined, leader.executor, launch.home->memory());
  const size_t operands = joined.size() - step.results.size();
  for (const Joined& operand : std::span(joined).first(operands)) operand.gather();

  compiler::Integers sizes(merge.is_summed.size());
  for (const Member& member : members) {
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = member.sizes[step.sizes + i] + (merge.is_summed[i] ? sizes[i] : 0);
  }
  launch.symbols = sizes.data();
  leader.executor.running_frame = &leader;
  leader.executor.running_step = &step;
  step.kernel(arguments.data(), arguments.size());
  if (launch.queue && !launch.home->memory()) launch.home->wait();

  for (const Member& member : members) {
    Frame& frame = *member.frame;
    for (const Slot slot : step.pooled)
      frame.values[slot].allocate(frame.pools[slot], *frame.executor.launches[step.backend].home);
  }
  for (const Joined& result : std::span(joined).subspan(operands)) result.scatter();
}

}  // namespace

bool can_merge(const Merge& merge, const Member& member) {
  return std::ranges::all_of(merge.ones,
                             [&](int symbol) { return member.frame->symbols[symbol] == 1; });
}

bool can_merge_together(const Step& step, const Merge& merge, const Member& a, const Member& b) {
  for (size_t i = 0; i < merge.is_summed.size(); ++i) {
    if (!merge.is_summed[i] && a.sizes[step.sizes + i] != b.sizes[step.sizes + i]) return false;
  }
  return std::ranges::all_of(merge.compared, [&](size_t i) {
    return are_same(a.frame->operand(step, i), b.frame->operand(step, i),
                    *a.frame->executor.queues);
  });
}

bool call_merged(const Step& step, const Merge& merge, std::span<const Member> members) {
  Launch& launch = members[0].frame->executor.launches[step.backend];
  bool has_succeeded = true;
  try {
    call(step, merge, members, launch);
  } catch (const ffi::Error&) {
    launch.rethrow_stop();
    if (launch.home->memory()) throw;
    has_succeeded = false;
  }
  launch.rethrow_stop();
  return has_succeeded;
}

}  // namespace tenon::runtime
