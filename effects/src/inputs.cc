#include "tenon/effects/inputs.h"

#include <unordered_map>

namespace tenon::effects {
namespace {

bool may_be_ref(const abstract::Value& value) {
  using abstract::Kind;
  return value.kind() == Kind::kRef || value.kind() == Kind::kAnything ||
         value.kind() == Kind::kNothing;
}

// Each input's variable is numbered after the first input that is known to be the same ref.
std::vector<Variable> variables_of(std::span<const abstract::Value> inputs) {
  std::unordered_map<std::string_view, size_t> first_with_key;
  std::vector<Variable> variables;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto* ref = inputs[index].get_if<abstract::Ref>();
    const bool known = ref && !ref->key.empty();
    variables.push_back(
        Variable{known ? first_with_key.emplace(ref->key, index).first->second : index});
  }
  return variables;
}

}  // namespace

void check_inputs(const EffectSet& effects, std::span<const abstract::Value> inputs) {
  const std::vector<EffectSet> by_input = effects.by_input(inputs.size());
  EffectSet on_inputs;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!by_input[index].empty() && !may_be_ref(inputs[index])) {
      throw Error("effect " + to_string(*by_input[index].begin()) + " needs a ref, but input " +
                  std::to_string(index) + " is " + inputs[index].describe() +
                  "; put the value in a ref and pass that");
    }
    on_inputs |= by_input[index];
  }
  check_no_aliasing(on_inputs, variables_of(inputs));
}

}  // namespace tenon::effects
