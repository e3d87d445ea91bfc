// One run of each of several sessions, all or none.
#include <algorithm>

#include "runtime/execution/lockstep.h"
#include "runtime/session_state.h"

namespace tenon::runtime {
namespace {

bool blames_operands(const ffi::Error& error) {
  const std::string_view kind = error.kind();
  return kind == "IndexError" || kind == "ValueError";
}

}  // namespace

void Session::run_batch(std::span<const BatchItem> items, BatchProgress& progress) {
  size_t& active = progress.active;
  const auto for_each_item = [&](auto visit) {
    for (active = 0; active < items.size(); ++active)
      visit(*items[active].session->state_, items[active]);
  };
  Channels channels;
  for_each_item([&](const State& state, const BatchItem&) {
    for (const auto& channel : state.model->device_channels()) {
      if (channel && !std::ranges::count(channels, channel)) channels.push_back(channel);
    }
  });
  active = 0;
  const ChannelLock devices(channels, [&] {
    for_each_item([](const State& state, const BatchItem&) {
      if (state.poll) state.poll();
    });
  });
  const auto abort_all = [&] {
    for (const BatchItem& item : items) item.session->state_->abort();
  };
  std::vector<State::Lease> leases;
  leases.reserve(items.size());
  try {
    // Sessions of a model that is compiled for each shape may be at different plans.
    std::map<const Model*, std::vector<Member>> by_plan;
    for_each_item([&](State& state, const BatchItem& item) {
      state.require_room_for_outputs(item.outputs.size());
      leases.emplace_back(state);
      state.open(state.storage);
      state.runner->boundary.take_inputs(item.inputs, state.storage);
      by_plan[state.model.get()].push_back(
          {.frame = &*state.runner->executor.main, .index = active});
    });
    for (auto& [model, members] : by_plan) run_in_lockstep(std::move(members), progress);
    for_each_item([](State& state, const BatchItem&) {
      state.runner->executor.check_poll();
      state.runner->boundary.gather_outputs();
    });
    for_each_item([](State& state, const BatchItem&) { state.queues.wait(); });
  } catch (const ffi::Error& error) {
    abort_all();
    if (channels.empty() || !blames_operands(error)) throw;
    // A device reports a bad operand late, and not whose it was. Only separate runs can tell.
    const size_t suspect = active;
    for_each_item([&](State& state, const BatchItem& item) {
      if (active < leases.size()) state.rehearse(item.inputs);
    });
    active = suspect;
    throw;
  } catch (...) {
    abort_all();
    throw;
  }
  for_each_item([](State& state, const BatchItem& item) {
    state.commit();
    state.runner->boundary.give_outputs(item.outputs);
  });
  // In reverse, so that the next batch of these sessions finds each runner laid out for the same.
  while (!leases.empty()) leases.pop_back();
}

}  // namespace tenon::runtime
