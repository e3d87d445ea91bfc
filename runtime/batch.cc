// One run of each of several sessions, all or none.
#include "runtime/execution/lockstep.h"
#include "runtime/session_state.h"

namespace tenon::runtime {

void Session::run_batch(std::span<const BatchItem> items, BatchProgress& progress) {
  size_t& active = progress.active;
  const auto for_each_item = [&](auto visit) {
    for (active = 0; active < items.size(); ++active)
      visit(*items[active].session->state_, items[active]);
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
      state.queues.wait();
    });
  } catch (...) {
    for (const BatchItem& item : items) item.session->state_->abort();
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
