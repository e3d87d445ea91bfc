#include "runtime/model.h"

#include "runtime/planning/plan.h"

namespace tenon::runtime {

Model::Model(compiler::Program program, const compiler::Environment& environment, Backends backends)
    : program_(std::move(program)),
      backends_(std::move(backends)),
      plan_(make_plan(lower(program_, environment, backends_), backends_)) {
  const effects::EffectSet effects = effects_of(program_);
  for (size_t i = 0; i < program_.inputs.size(); ++i) {
    if (!program_.type(program_.main.parameters[i]).is<abstract::Ref>()) continue;
    state_.push_back(i);
    is_written_.push_back(effects.on(i).mutates());
  }
}

Model::~Model() = default;

const compiler::Program& Model::lowered() const { return plan_->lowered.program; }
const std::vector<RegionReport>& Model::regions() const { return plan_->regions; }

}  // namespace tenon::runtime
