// Reading and changing a session's state without a run.
#include <algorithm>

#include "compiler/ir/scoped.h"
#include "runtime/session_state.h"

namespace tenon::runtime {
namespace {

// A piece of state that has started, and one of its axes.
struct EditedAxis {
  RefStorage& storage;
  const std::string& name;
  int axis;
  int64_t rows_per_item;

  int64_t size() const { return storage.contents().shape()[axis]; }
};

std::vector<EditedAxis> started_axes(const Model& model, const StateStorage& storage,
                                     std::optional<int> compiler::StateAxes::*which) {
  std::vector<EditedAxis> found;
  for (size_t i = 0; i < storage.size(); ++i) {
    const std::optional<int> axis = model.state_axes()[i].*which;
    if (axis && storage[i]->has_started())
      found.push_back({.storage = *storage[i],
                       .name = (*model.state_names())[i],
                       .axis = *axis,
                       .rows_per_item = model.state_axes()[i].rows_per_item});
  }
  return found;
}

compiler::Integers rows_of_items(std::span<const int64_t> items, const EditedAxis& batch) {
  if (batch.rows_per_item == 0 || batch.size() % batch.rows_per_item != 0)
    compiler::fail("the model does not show which rows of the state \"{}\" belong to which item",
                   batch.name);
  const int64_t count = batch.size() / batch.rows_per_item;
  compiler::Integers rows;
  for (const int64_t item : items) {
    if (item < -count || item >= count) {
      throw ffi::Error("IndexError",
                       fmt::format("row {} is out of range for the state \"{}\", which has {}",
                                   item, batch.name, count));
    }
    for (int64_t i = 0; i < batch.rows_per_item; ++i)
      rows.push_back((item < 0 ? item + count : item) * batch.rows_per_item + i);
  }
  return rows;
}

const Model& model_for_edit(const std::shared_ptr<const Model>& model) {
  if (!model) compiler::fail("this model shows the axes of its state only once it has run");
  return *model;
}

}  // namespace

std::vector<ffi::Tensor> Session::state() {
  State& state = *state_;
  std::vector<ffi::Tensor> copies;
  state.transact(state.storage, [&] {
    if (state.model) {
      const State::Lease lease(state);
      state.runner->boundary.start_fixed_state(state.storage);
    }
    // Or a full session could not be saved.
    const compiler::Scoped unlimited(state.budget->limit, SIZE_MAX);
    for (const auto& each : state.storage) {
      copies.push_back(each->has_started() ? hand_over(each->copy_to_host(state.queues))
                                           : ffi::Tensor());
    }
  });
  return copies;
}

void Session::reset() {
  state_->edit([&] {
    for (const auto& each : state_->storage) each->clear();
  });
}

void Session::set_state(std::span<const ffi::Tensor> tensors, Absent absent) {
  State& state = *state_;
  if (tensors.size() != state.storage.size()) {
    compiler::fail("the model has {} tensors of state, not {}", state.storage.size(),
                   tensors.size());
  }
  state.edit([&] {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i] && state.model) state.model->require_fits_state(i, tensors[i]);
      if (tensors[i]) copy_in(*state.storage[i], tensors[i], state.queues);
      if (!tensors[i] && absent == Absent::kReset) state.storage[i]->clear();
    }
  });
}

void Session::truncate(int64_t length) {
  State& state = *state_;
  const Model& model = model_for_edit(state.model);
  const std::vector<compiler::StateAxes>& axes = model.state_axes();
  if (std::ranges::none_of(axes, [](const auto& each) { return each.length.has_value(); }))
    compiler::fail("the model has no state that grows, so there is nothing to truncate");
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].can_be_cut_back) continue;
    compiler::fail(
        "a run changes the state \"{}\" otherwise than by adding to its end, so it cannot be cut "
        "back\n  roll back to a checkpoint instead",
        (*state.names)[i]);
  }
  state.edit([&] {
    const std::vector<EditedAxis> growing =
        started_axes(model, state.storage, &compiler::StateAxes::length);
    const int64_t held = growing.empty() ? 0 : growing[0].size();
    if (length < 0 || length > held)
      compiler::fail("cannot truncate to {} positions: the state has {}", length, held);
    for (const EditedAxis& each : growing) {
      if (each.size() != held) {
        compiler::fail(
            "\"{}\" has {} positions and \"{}\" has {}, so one length cannot cut both\n  roll back "
            "to a checkpoint instead",
            growing[0].name, held, each.name, each.size());
      }
      each.storage.keep(each.axis, 0, length, state.queues);
    }
  });
}

void Session::select(std::span<const int64_t> rows) {
  State& state = *state_;
  const Model& model = model_for_edit(state.model);
  if (std::ranges::none_of(model.state_axes(), [](const auto& each) { return !!each.rows; }))
    compiler::fail("the model has no state with a batch axis, so there are no rows to select");
  state.edit([&] {
    for (const EditedAxis& each : started_axes(model, state.storage, &compiler::StateAxes::rows)) {
      each.storage.select(each.axis, rows_of_items(rows, each), state.queues);
    }
  });
}

}  // namespace tenon::runtime
