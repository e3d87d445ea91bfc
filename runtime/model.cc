#include "runtime/model.h"

#include <algorithm>
#include <set>

#include "runtime/execution/runners.h"
#include "runtime/planning/plan.h"

namespace tenon::runtime {

Model::Model(compiler::Program program, const compiler::Environment& environment, Backends backends,
             StateUse use)
    : program_(std::move(program)), backends_(std::move(backends)), use_(use) {
  device_channels_ = open_device_channels(backends_, warnings_);
  Refusals refusals;
  do {
    plan_.reset();
    plan_ = make_plan(lower(program_, environment, backends_, use, refusals), backends_,
                      device_channels_, refusals);
  } while (refusals.end_attempt());
  for (const auto& [backend, reason] : refusals.reasons()) {
    warnings_.push_back(
        fmt::format("the backend \"{}\" leaves to others what it failed to compile: {}",
                    backends_[backend]->name(), reason));
  }
  runners_ = std::make_unique<RunnerPool>(*plan_, backends_);

  const effects::EffectSet effects = effects_of(program_);
  std::vector<std::string> names;
  for (size_t i = 0; i < program_.inputs.size(); ++i) {
    if (!program_.type(program_.main.parameters[i]).is<abstract::Ref>()) continue;
    state_.push_back(i);
    is_written_.push_back(effects.on(i).mutates());
    names.push_back(program_.inputs[i].name);
  }
  state_names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
  const auto has_own_queues = [](const auto& backend) {
    return !backend->memory() && backend->plugin().create_queue;
  };
  shares_runners_ = use != StateUse::kLent && std::ranges::none_of(backends_, has_own_queues);
}

Model::~Model() = default;

const compiler::Program& Model::lowered() const { return plan_->lowered.program; }
const std::vector<RegionReport>& Model::regions() const { return plan_->regions; }
std::vector<StateReport> Model::state_reports() const { return report_state(*plan_); }

const std::vector<compiler::StateAxes>& Model::state_axes() const {
  return plan_->lowered.state_axes;
}

void Model::require_fits_state(size_t index, ffi::TensorView given) const {
  const compiler::Type& ref = program_.type(program_.main.parameters[state_[index]]);
  const auto& type = ref.as<abstract::Ref>().contents.as<abstract::Tensor>();
  const auto fits = [&](const compiler::Dim& size, int64_t actual) {
    return use_ == StateUse::kHandedOn || size.constant().value_or(actual) == actual;
  };
  const compiler::DType dtype = given.dl_tensor().dtype;
  if (type.dtype() == dtype && std::ranges::equal(type.shape(), given.shape(), fits)) return;
  compiler::fail("state \"{}\" must be {}, not {}", (*state_names_)[index], type.str(),
                 RuntimeValue(dtype, given.shape()).str());
}

int64_t Model::pages_in_use() const {
  std::set<const PagePool*> pools;
  int64_t count = 0;
  for (const PagedRef& ref : plan_->lowered.paging) {
    if (ref.pool && pools.insert(ref.pool.get()).second) count += ref.pool->pages_in_use();
  }
  return count;
}

void Model::trim() const {
  runners_->trim();
  for (const PagedRef& ref : plan_->lowered.paging) {
    if (ref.pool) ref.pool->trim();
  }
}

}  // namespace tenon::runtime
