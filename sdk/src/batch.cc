// Runs of several sessions as one.
#include <unordered_set>

#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

using internal::fail;
using internal::impl_of;

void check_batch(std::span<Session* const> sessions, size_t inputs) {
  if (sessions.size() != inputs)
    fail("ValueError", "run_batch was given {} sessions, and inputs for {}", sessions.size(),
         inputs);
  std::unordered_set<const Session*> seen(sessions.size());
  for (size_t i = 0; i < sessions.size(); ++i) {
    if (!sessions[i]) fail("ValueError", "session {} of the batch is null", i);
    if (!seen.insert(sessions[i]).second)
      fail("ValueError", "session {} is in the batch twice\n  fork it to run it on other inputs",
           i);
    if (&impl_of(sessions[i]->model()) != &impl_of(sessions[0]->model())) {
      fail("ValueError",
           "session {} of the batch belongs to another model than session 0\n  load the model "
           "once, and make all of the sessions from it",
           i);
    }
  }
}

// Runs `action`, and names the session that it was working for if it fails.
template <class Action>
void blaming_session(Action action) {
  runtime::BatchProgress progress;
  try {
    internal::translated([&] { action(progress); });
  } catch (const Error& error) {
    throw error.within(fmt::format("in session {} of the batch", progress.active));
  }
}

}  // namespace

std::vector<Value> internal::run_batch_by_position(std::span<Session* const> sessions,
                                                   size_t input_count,
                                                   const ArgumentsOf& arguments_of) {
  check_batch(sessions, input_count);
  if (sessions.empty()) return {};
  const size_t width = sessions[0]->model().outputs().size();
  std::vector<Value> outputs(sessions.size() * width);
  blaming_session([&](runtime::BatchProgress& progress) {
    size_t& active = progress.active;
    std::vector<SessionImpl::Run> runs;
    std::vector<runtime::BatchItem> items;
    std::vector<std::vector<TenonValue>> arguments(sessions.size());
    runs.reserve(sessions.size());
    for (; active < sessions.size(); ++active) {
      SessionImpl& session = impl_of(*sessions[active]);
      arguments[active] = arguments_of(active);
      runs.push_back(session.begin_run(arguments[active]));
      items.push_back({.session = &session.running,
                       .inputs = runs.back().inputs(),
                       .outputs = std::span(outputs).subspan(active * width, width)});
    }
    runtime::Session::run_batch(items, progress);
  });
  return outputs;
}

std::vector<Outputs> run_batch(const std::vector<Session*>& sessions,
                               const std::vector<Inputs>& inputs) {
  return internal::translated([&] {
    std::vector<Outputs> all;
    all.reserve(sessions.size());
    // Made first, so that nothing can fail once the sessions have changed.
    std::vector<std::vector<Value>> places(sessions.size());
    for (size_t i = 0; i < sessions.size() && sessions[i]; ++i)
      places[i].resize(sessions[i]->model().outputs().size());
    std::vector<Value> values = internal::run_batch_by_position(
        sessions, inputs.size(),
        [&](size_t i) { return impl_of(sessions[i]->model()).by_position(inputs[i]); });
    auto next = values.begin();
    for (std::vector<Value>& own : places) {
      for (Value& place : own) place = std::move(*next++);
      all.push_back(
          internal::Access::outputs(impl_of(sessions[0]->model()).output_names, std::move(own)));
    }
    return all;
  });
}

std::vector<Outputs> run_batch(std::vector<Session>& sessions, const std::vector<Inputs>& inputs) {
  return internal::translated([&] {
    std::vector<Session*> pointers;
    for (Session& session : sessions) pointers.push_back(&session);
    return run_batch(pointers, inputs);
  });
}

}  // namespace tenon
