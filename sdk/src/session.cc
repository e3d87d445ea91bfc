#include <algorithm>

#include "formats/tensors/convert.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

using internal::fail;
using internal::translated;

bool has_dtype(ffi::ValueView given, DType dtype) {
  if (given.is<ffi::TensorView>()) {
    const auto tensor = given.as<ffi::TensorView>();
    return tensor.dtype() == dtype || !tensor.is_on_host();  // A device's is never converted.
  }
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

// What `converted` allocates.
size_t bytes_to_convert(ffi::ValueView given, DType dtype) {
  if (has_dtype(given, dtype)) return 0;
  if (given.is<ffi::TensorView>()) return given.as<ffi::TensorView>().size() * size_of(dtype);
  size_t bytes = 0;
  for (const ffi::ValueView item : given.as<ffi::Array>()) bytes += bytes_to_convert(item, dtype);
  return bytes;
}

// Gives each of the run's inputs its port's dtype.
void convert_inputs(internal::SessionImpl::Run& run, const std::vector<Port>& ports,
                    runtime::Session& payer) {
  const ffi::ValueSpan inputs = run.given;
  if (inputs.size() != ports.size()) {
    fail("TypeError", "the model takes {} inputs, but {} were given", ports.size(), inputs.size());
  }
  size_t fitting = 0;
  while (fitting < ports.size() && has_dtype(inputs[fitting], ports[fitting].dtype)) ++fitting;
  if (fitting == ports.size()) return;
  size_t bytes = 0;
  for (size_t i = 0; i < ports.size(); ++i) bytes += bytes_to_convert(inputs[i], ports[i].dtype);
  run.expense = payer.spend(bytes);
  for (size_t i = 0; i < ports.size(); ++i) run.converted.push_back(converted(inputs[i], ports[i]));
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

internal::SessionImpl::SessionImpl(Model given, runtime::Session session)
    : model(std::move(given)),
      watch(impl_of(model).pipeline.options().timeout),
      running(std::move(session)) {
  const size_t budget = impl_of(model).pipeline.options().memory_budget;
  if (budget > 0) running.set_memory_budget(budget);
  if (impl_of(model).pipeline.options().outputs_on_device) running.keep_outputs_on_device();
  running.set_poll([this] { watch.poll(); });
}

void internal::SessionImpl::release_dropped() {
  if (!dropped->any.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(dropped->mutex);
  for (; !dropped->marks.empty(); dropped->marks.pop_back()) running.release(dropped->marks.back());
  dropped->any = false;
}

runtime::Session& internal::SessionImpl::idle() {
  release_dropped();
  return running;
}

internal::SessionImpl::Run internal::SessionImpl::begin_run(ffi::ValueSpan inputs) {
  Run run{.given = inputs, .turn = turns.take()};
  convert_inputs(run, model.inputs(), running);
  if (const ModelImpl& source = impl_of(model); source.specialiser) {
    auto placed =
        source.specialiser->compilation_for(source.pipeline, source.source, run.inputs())->placed;
    if (placed != running.model()) running.hand_on(std::move(placed));
  }
  release_dropped();
  watch.start();
  return run;
}

void internal::SessionImpl::run(ffi::ValueSpan inputs, std::span<Value> outputs) {
  const Run run = begin_run(inputs);
  running.run(run.inputs(), outputs);
}

runtime::RunProfile internal::SessionImpl::profile(const Inputs& inputs) {
  const std::vector<TenonValue> given = impl_of(model).by_position(inputs);
  const Run run = begin_run(given);
  running.profile(run.inputs());
  watch.restart_clock();
  return running.profile(run.inputs());
}

Session Model::session() const {
  return translated([&] {
    runtime::Session fresh = impl_->compilation
                                 ? runtime::Session(impl_->compilation->placed)
                                 : runtime::Session::without_model(internal::names_of(state()));
    return internal::Access::make<Session>(
        std::make_unique<internal::SessionImpl>(*this, std::move(fresh)));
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
    const std::vector<TenonValue> arguments = source.by_position(inputs);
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
  const runtime::MemoryReport report = impl_->running.memory();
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
    return Checkpoint(std::make_shared<const internal::CheckpointImpl>(impl_->idle().checkpoint(),
                                                                       impl_->dropped));
  });
}

void Session::rollback(const Checkpoint& mark) {
  const auto turn = impl_->turns.take();
  translated([&] { impl_->idle().rollback(mark.impl_->mark); });
}

void Session::release(const Checkpoint& mark) {
  const auto turn = impl_->turns.take();
  translated([&] { impl_->idle().release(mark.impl_->mark); });
}

Session Session::fork() {
  const auto turn = impl_->turns.share();
  return translated([&] {
    return Session(std::make_unique<internal::SessionImpl>(model(), impl_->running.fork()));
  });
}

}  // namespace tenon
