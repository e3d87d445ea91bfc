#include "runtime/execution/frame.h"

#include <algorithm>

#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"
#include "runtime/execution/profiler.h"

namespace tenon::runtime {
namespace {

constexpr size_t kPlaceAlignment = 64;

void check(const compiler::Node& node, const int64_t* sizes) {
  const int64_t left = sizes[0], right = sizes[2];
  const auto relation = static_cast<compiler::Relation>(sizes[1]);
  if (left == right || (relation == compiler::Relation::kLessEqual && left < right) ||
      (relation == compiler::Relation::kBroadcasts && left == 1)) {
    return;
  }
  const auto side = [&](std::string_view name, int64_t value) {
    const compiler::Dim& dim = node.attributes.dim(name);
    return dim.constant() ? dim.str() : fmt::format("{} (which is {})", dim.str(), value);
  };
  compiler::fail("{}; {}", node.attributes.text("message"),
                 describe_relation(side("left", left), relation, side("right", right)));
}

size_t add_bytes(size_t a, size_t b) {
  size_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw std::bad_alloc();
  return sum;
}

}  // namespace

Frame::Frame(Executor& executor, const Routine& routine)
    : executor(executor),
      routine(routine),
      values(routine.values),
      pools(values.size()),
      symbols(routine.symbols.size()),
      phases(routine.phase_count) {
  for (const Slot slot : routine.arguments) {
    arguments.push_back(
        slot < 0 ? tenon_pointer(static_cast<TenonLaunch*>(&executor.launches[-1 - slot]))
                 : tenon_tensor_view(&values[slot].tensor));
  }
}

void Frame::bind(const std::vector<Binding>& bindings) {
  for (const Binding& binding : bindings)
    symbols[binding.symbol] = values[binding.value].tensor.shape[binding.position];
}

void Frame::run(const Step& step, const int64_t* sizes) {
  run_step(*this, step, sizes);
  if (!step.bindings.empty() && !binds_elements(*step.node)) bind(step.bindings);
}

void Frame::run(const Body& body) {
  bind(body.bindings);
  for (const Phase& phase : body.phases) {
    const int64_t* sizes = enter(phase);
    for (const Step& step : phase.steps) {
      if (executor.profiler) [[unlikely]] {
        executor.profiler->run(*this, step, sizes + step.sizes);
      } else {
        run(step, sizes + step.sizes);
      }
    }
  }
}

const int64_t* Frame::enter(const Phase& phase) {
  Sizes& sizes = phases[phase.index];
  bool same = sizes.valid;
  for (size_t i = 0; same && i < phase.symbols.size(); ++i)
    same = sizes.symbols[i] == symbols[phase.symbols[i]];
  if (same) return sizes.values.data();

  sizes.valid = false;
  sizes.symbols.clear();
  for (const int symbol : phase.symbols) sizes.symbols.push_back(symbols[symbol]);
  sizes.values.resize(phase.evaluator.storage_size());
  phase.evaluator.evaluate(sizes.symbols, sizes.values);
  for (const Phase::Check& each : phase.checks) check(*each.node, sizes.values.data() + each.sizes);
  lay_out(phase, sizes);
  sizes.valid = true;
  return sizes.values.data();
}

void Frame::lay_out(const Phase& phase, Sizes& sizes) {
  // First the size of each place, and then its offset.
  compiler::Integers& places = executor.integers;
  places.assign(phase.places.size(), 0);
  sizes.planned = sizes.unshared = 0;
  for (const Phase::Result& result : phase.results) {
    RuntimeValue& value = values[result.slot];
    std::copy_n(sizes.values.data() + result.shape, value.tensor.ndim, value.tensor.shape);
    value.make_dense();
    if (result.place < 0) continue;
    const size_t bytes = value.bytes();
    places[result.place] = std::max<int64_t>(places[result.place], bytes);
    sizes.unshared += bytes;
  }
  for (const Backend* memory : phase.places) sizes.arenas[memory];
  for (auto& [memory, arena] : sizes.arenas) {
    size_t total = 0;
    for (size_t i = 0; i < places.size(); ++i) {
      if (phase.places[i] != memory) continue;
      const size_t bytes = std::exchange(places[i], total);
      total = add_bytes(total, (bytes + kPlaceAlignment - 1) / kPlaceAlignment * kPlaceAlignment);
    }
    void* const base = arena.reserve(total, executor.queues->for_memory(memory));
    sizes.planned += total;
    for (const Phase::Result& result : phase.results) {
      if (result.place >= 0 && phase.places[result.place] == memory)
        values[result.slot].place(base, places[result.place], memory);
    }
  }
}

RuntimeValue& Frame::allocate(Slot slot, std::span<const int64_t> shape, const Backend* memory) {
  RuntimeValue& value = values[slot];
  std::ranges::copy(shape, value.tensor.shape);
  value.make_dense();
  value.allocate(pools[slot], executor.queues->for_memory(memory));
  return value;
}

void Frame::copy_into(Slot slot, const RuntimeValue& from, const Backend* memory) {
  executor.queues->copy(allocate(slot, from.shape(), memory), from);
}

}  // namespace tenon::runtime
