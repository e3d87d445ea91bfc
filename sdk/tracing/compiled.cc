#include "sdk/tracing/compiled.h"

#include <algorithm>

#include "tenon/abstract/queries.h"

namespace tenon::internal {
namespace {

DType dtype_of_number(ffi::ValueView number) {
  if (number.tag() == TENON_BOOL) return boolean;
  if (number.tag() == TENON_FLOAT) return float64;
  return number.is<int64_t>() ? int64 : DType();
}

}  // namespace

Compiled::Compiled(const Pipeline& pipeline, Recording recording, Use use)
    : slots_(std::move(recording.slots)),
      model_(pipeline.compile(std::move(recording.program), runtime::StateUse::kLent)->placed),
      timeout_(pipeline.options().timeout),
      memory_budget_(pipeline.options().memory_budget),
      keeps_outputs_on_device_(pipeline.options().outputs_on_device),
      use_(use) {
  for (const Slot& slot : slots_) {
    std::vector<Extent>& extents = extents_.emplace_back();
    for (const Dim& size : slot.tensor().shape()) {
      Extent& extent = extents.emplace_back(Extent{size.constant()});
      if (const std::optional<std::string> name = size.as_symbol()) {
        extent.symbol = std::ranges::find(symbols_, *name) - symbols_.begin();
        if (extent.symbol == std::ssize(symbols_)) symbols_.push_back(*name);
      }
    }
  }
  std::vector<Dim> sizes;
  for (const Guard& guard : recording.guards) {
    sizes.push_back(guard.size);
    seen_.push_back(guard.value);
  }
  looked_at_ = abstract::DimEvaluator(symbols_, sizes);
}

bool Compiled::fits(size_t index, const Argument& argument, std::span<int64_t> symbols) const {
  const Slot& slot = slots_[index];
  const DType wanted = slot.tensor().dtype();
  if (slot.type.is<abstract::Ref>() != (argument.ref != nullptr)) return false;
  if (slot.is_number) return dtype_of_number(argument.value) == wanted;
  if (argument.ref) {
    const RefImpl& ref = Trace::impl_of(*argument.ref);
    if (!ref.stored || (slot.captured && slot.captured.get() != &ref)) return false;
    return ref.dtype == wanted &&
           std::ranges::equal(extents_[index], ref.sizes, {}, &Extent::constant, &Dim::constant);
  }
  if (!argument.value.is<ffi::TensorView>()) return false;
  const auto tensor = argument.value.as<ffi::TensorView>();
  if (tensor.dtype() != wanted) return false;
  return std::ranges::equal(extents_[index], tensor.shape(),
                            [&](const Extent& extent, int64_t size) {
                              if (extent.symbol < 0) return extent.constant == size;
                              if (symbols[extent.symbol] < 0) symbols[extent.symbol] = size;
                              return symbols[extent.symbol] == size;
                            });
}

bool Compiled::accepts(std::span<const Argument> arguments) const {
  thread_local std::vector<int64_t> storage;
  storage.assign(symbols_.size() + looked_at_.storage_size(), -1);
  const std::span<int64_t> symbols = std::span(storage).first(symbols_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    const std::optional<size_t> position = slots_[i].argument;
    if (position && (*position >= arguments.size() || !fits(i, arguments[*position], symbols))) {
      return false;
    }
  }
  if (seen_.empty()) return true;
  try {
    const auto sizes = looked_at_.evaluate(symbols, std::span(storage).subspan(symbols.size()));
    return std::ranges::equal(sizes.first(seen_.size()), seen_);
  } catch (const abstract::Error&) {
    return false;  // A new trace meets the same division by zero, and says where.
  }
}

std::unique_ptr<Compiled::Runner> Compiled::take_runner() const {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Runner> runner = std::move(idle_.back());
    idle_.pop_back();
    return runner;
  }
  auto runner = std::make_unique<Runner>(model_, timeout_);
  runner->session.set_poll([&watch = runner->watch] { watch.poll(); });
  if (memory_budget_ > 0) runner->session.set_memory_budget(memory_budget_);
  if (keeps_outputs_on_device_) runner->session.keep_outputs_on_device();
  runner->scalars.resize(slots_.size());
  runner->numbers.resize(slots_.size());
  return runner;
}

std::vector<Value> Compiled::run(std::span<const Argument> arguments) const {
  std::unique_ptr<Runner> runner = take_runner();
  runner->inputs.clear();
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.type.is<abstract::Ref>()) {
      const internal::RefImpl& ref =
          slot.captured ? *slot.captured : Trace::impl_of(*arguments[*slot.argument].ref);
      // One that is passed twice is only read, or else the session refuses it.
      if (!std::ranges::count(runner->refs, *ref.stored)) {
        const bool is_written = model_->writes_state(runner->refs.size());
        runner->turns.push_back(is_written ? ref.turns.take() : ref.turns.share());
      }
      runner->refs.push_back(*ref.stored);
    } else if (const ffi::ValueView given = arguments[*slot.argument].value; slot.is_number) {
      for (const IntegerRange& range : slot.must_fit) range.require_holds(given.as<int64_t>());
      runner->numbers[i] = given.raw().as;
      runner->scalars[i] = {&runner->numbers[i], ffi::cpu, 0, dtype_of_number(given)};
      runner->inputs.push_back(tenon_tensor_view(&runner->scalars[i]));
    } else {
      runner->inputs.push_back(given.raw());
    }
  }
  std::vector<Value> results(model_->program().outputs.size());
  runner->watch.start();
  runner->session.run(runner->inputs, results, runner->refs);
  runner->refs.clear();
  runner->turns.clear();
  constexpr size_t kMostKeptWhenEager = size_t{2} << 20;
  if (use_ == Use::kEager && runner->session.memory().total > kMostKeptWhenEager) return results;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(runner));
  return results;
}

}  // namespace tenon::internal
