#include <algorithm>

#include "formats/tensors/convert.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

using internal::fail;
using internal::translated;

bool has_dtype(ffi::ValueView given, DType dtype) {
  if (given.is<ffi::TensorView>()) return given.as<ffi::TensorView>().dtype() == dtype;
  if (!given.is<ffi::Array>()) return true;  // The runtime says what is wrong with the rest.
  for (const ffi::ValueView item : given.as<ffi::Array>()) {
    if (!has_dtype(item, dtype)) return false;
  }
  return true;
}

Value converted(ffi::ValueView given, const Port& port) {
  if (has_dtype(given, port.dtype)) return given;
  if (given.is<ffi::TensorView>()) {
    return formats::convert(Value(given).as<Tensor>(), port.dtype,
                            fmt::format("input \"{}\"", port.name));
  }
  std::vector<Value> items;
  for (const ffi::ValueView item : given.as<ffi::Array>()) items.push_back(converted(item, port));
  return ffi::Array(ffi::ValueSpan(items));
}

// Empty if every input already has its port's dtype.
std::vector<Value> converted(ffi::ValueSpan inputs, const std::vector<Port>& ports) {
  if (inputs.size() != ports.size()) {
    fail("TypeError", "the model takes {} inputs, but {} were given", ports.size(), inputs.size());
  }
  size_t fitting = 0;
  while (fitting < ports.size() && has_dtype(inputs[fitting], ports[fitting].dtype)) ++fitting;
  std::vector<Value> values;
  for (size_t i = 0; fitting < ports.size() && i < ports.size(); ++i) {
    values.push_back(converted(inputs[i], ports[i]));
  }
  return values;
}

// Borrows from `inputs`. None stands for an input that is left out.
std::vector<TenonValue> by_position(const internal::ModelImpl& model, const Inputs& inputs) {
  std::vector<TenonValue> arguments(model.inputs.size(), tenon_none());
  for (const auto& [name, value] : inputs) arguments[model.position_of_input(name)] = value.raw();
  return arguments;
}

}  // namespace

const Value& Outputs::value(std::string_view name) const {
  const auto found = std::ranges::find(*names_, name);
  if (found != names_->end()) return values_[found - names_->begin()];
  fail("KeyError", "the model has no output \"{}\"; its outputs are {}", name,
       internal::quoted_names(*names_));
}

internal::CheckpointImpl::~CheckpointImpl() {
  const std::shared_ptr<DroppedMarks> dropped = owner.lock();
  if (!dropped) return;
  try {
    const std::lock_guard lock(dropped->mutex);
    dropped->marks.push_back(mark);
    dropped->any = true;
  } catch (const std::bad_alloc&) {  // The log then lives as long as the session.
  }
}

internal::SessionImpl::SessionImpl(Model given)
    : model(std::move(given)), watch(internal::impl_of(model).pipeline.options().timeout) {}

void internal::SessionImpl::attach(runtime::Session session) {
  const size_t budget = internal::impl_of(model).pipeline.options().memory_budget;
  if (budget > 0) session.set_memory_budget(budget);
  session.set_poll([this] { watch.poll(); });
  running = std::move(session);
}

void internal::SessionImpl::release_dropped() {
  if (!dropped->any.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(dropped->mutex);
  for (; !dropped->marks.empty(); dropped->marks.pop_back())
    running->release(dropped->marks.back());
  dropped->any = false;
}

runtime::Session& internal::SessionImpl::fixed() {
  internal::impl_of(model).fixed();
  release_dropped();
  return *running;
}

// The only state of such a model is its count of random draws, which moves along.
void internal::SessionImpl::specialise(ffi::ValueSpan inputs) {
  const internal::ModelImpl& source = internal::impl_of(model);
  const auto placed =
      source.specialiser->compilation_for(source.pipeline, source.source, inputs)->placed;
  if (running && running->model() == placed) return;
  runtime::Session next(placed);
  if (running && running->model()->state().size() == placed->state().size()) {
    next.set_state(running->state());
  }
  attach(std::move(next));
}

void internal::SessionImpl::run(ffi::ValueSpan inputs, std::span<Value> outputs) {
  const std::vector<Value> changed = converted(inputs, model.inputs());
  if (!changed.empty()) inputs = changed;
  const auto turn = turns.take();
  if (impl_of(model).specialiser) specialise(inputs);
  release_dropped();
  watch.start();
  running->run(inputs, outputs);
}

runtime::RunProfile internal::SessionImpl::profile(const Inputs& inputs) {
  const std::vector<TenonValue> given = by_position(impl_of(model), inputs);
  const std::vector<Value> changed = converted(given, model.inputs());
  const ffi::ValueSpan arguments =
      changed.empty() ? ffi::ValueSpan(given) : ffi::ValueSpan(changed);
  const auto turn = turns.take();
  if (impl_of(model).specialiser) specialise(arguments);
  release_dropped();
  watch.start();
  running->profile(arguments);
  watch.restart_clock();
  return running->profile(arguments);
}

Session Model::session() const {
  return translated([&] {
    auto impl = std::make_unique<internal::SessionImpl>(*this);
    if (impl_->compilation) impl->attach(runtime::Session(impl_->compilation->placed));
    return internal::Access::make<Session>(std::move(impl));
  });
}

Session::Session(std::unique_ptr<internal::SessionImpl> impl) : impl_(std::move(impl)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Model& Session::model() const { return impl_->model; }

Outputs Session::run(const Inputs& inputs) {
  return translated([&] {
    const internal::ModelImpl& source = internal::impl_of(model());
    const std::vector<TenonValue> arguments = by_position(source, inputs);
    std::vector<Value> results(source.outputs.size());
    impl_->run(arguments, results);
    return Outputs(source.output_names, std::move(results));
  });
}

void Session::run(ffi::ValueSpan inputs, std::span<Value> outputs) {
  translated([&] { impl_->run(inputs, outputs); });
}

MemoryUse Session::memory() {
  const auto turn = impl_->turns.take();
  if (!impl_->running) return {};
  const runtime::MemoryReport report = impl_->running->memory();
  return {.arena = report.arena,
          .unshared = report.unshared,
          .workspace = report.workspace,
          .state = report.state,
          .log = report.log,
          .total = report.total};
}

void Session::cancel() { impl_->watch.cancel(); }

Checkpoint Session::checkpoint() {
  const auto turn = impl_->turns.take();
  return translated([&] {
    return Checkpoint(std::make_shared<const internal::CheckpointImpl>(impl_->fixed().checkpoint(),
                                                                       impl_->dropped));
  });
}

void Session::rollback(const Checkpoint& mark) {
  const auto turn = impl_->turns.take();
  translated([&] { impl_->fixed().rollback(mark.impl_->mark); });
}

void Session::release(const Checkpoint& mark) {
  const auto turn = impl_->turns.take();
  translated([&] { impl_->fixed().release(mark.impl_->mark); });
}

Session Session::fork() {
  const auto turn = impl_->turns.take();
  return translated([&] {
    auto twin = std::make_unique<internal::SessionImpl>(model());
    if (impl_->running) twin->attach(impl_->running->fork());
    return Session(std::move(twin));
  });
}

void Session::reset() {
  const auto turn = impl_->turns.take();
  if (impl_->running) translated([&] { impl_->running->reset(); });
}

std::map<std::string, Tensor> Session::state() {
  const auto turn = impl_->turns.take();
  return translated([&] {
    std::map<std::string, Tensor> named;
    const std::vector<Port>& ports = model().state();
    if (ports.empty()) return named;
    const std::vector<Tensor> tensors = impl_->fixed().state();
    for (size_t i = 0; i < ports.size(); ++i) {
      if (tensors[i]) named[ports[i].name] = tensors[i];
    }
    return named;
  });
}

}  // namespace tenon
