// Where the caller's values enter a run and leave it.
#pragma once

#include <unordered_set>

#include "runtime/execution/executor.h"
#include "runtime/state/exchange.h"
#include "tenon/ffi/value.h"

namespace tenon::runtime {

using StateStorage = std::vector<std::shared_ptr<RefStorage>>;

class Boundary {
 public:
  explicit Boundary(Executor& executor);

  // Checks the inputs and the state against the signature, and puts them in main's slots. State
  // that has not started starts here.
  void take_inputs(ffi::ValueSpan inputs, const StateStorage& storage);
  void keep_outputs_on_device(bool keeps) { output_memory_ = keeps ? tensor_device_ : nullptr; }
  // The outputs are complete once the queues have been waited for.
  // In two steps, since the caller's places may hold its inputs, and the run may still fail.
  void gather_outputs();
  void give_outputs(std::span<ffi::Value> outputs);

  // Starts the state whose sizes depend on no input.
  void start_fixed_state(const StateStorage& storage);
  // Throws unless the state that has started fits the signature.
  void check_state(const StateStorage& storage);

 private:
  using Sizes = std::map<std::string, abstract::Dim>;

  struct Parameter {
    const compiler::Input& input;
    const compiler::Type& type;
    const abstract::Tensor* tensor;  // Itself or, for state, its contents. Null for a list.
    Slot slot;
    bool is_state;
    std::vector<int> symbols;  // For each axis, the symbol that it is, or -1.
    // Some size is neither a constant nor a symbol that match() binds.
    bool has_expression = false;
    std::optional<RuntimeValue> fallback;
  };

  void take_input(Parameter& parameter, ffi::ValueView given);
  RuntimeValue take_item(const Parameter& parameter, const compiler::Type& type,
                         ffi::ValueView given);
  void match(const Parameter& parameter, const RuntimeValue& given);
  Sizes bound_sizes() const;
  void match_expressions(const Parameter& parameter, const compiler::Type& type,
                         const RuntimeValue& given, Sizes& known) const;
  void start(const Parameter& parameter, RefStorage& storage);
  [[noreturn]] void refuse(const Parameter& parameter, const std::string& given,
                           const std::string& detail = {}) const;
  void borrow_for(const Parameter& parameter, RuntimeValue& value, ffi::TensorView given);
  ffi::Value give(const RuntimeValue& value);

  Executor& executor_;
  Frame& frame_;
  std::vector<Parameter> arguments_, state_;
  std::vector<const Parameter*> bound_by_;  // For each symbol.
  std::vector<DenseCopy> copies_;
  std::vector<ffi::Value> outputs_;
  std::vector<Buffer> downloads_;  // A device may write to these even after a run has failed.
  // The first device that exchanges tensors, and where the outputs go.
  const Backend *tensor_device_ = nullptr, *output_memory_ = nullptr;
  std::unordered_set<const void*> given_;  // The buffers that the caller already has.
  bool has_one_output_ = false;
  bool has_expression_ = false;  // In any parameter.
};

}  // namespace tenon::runtime
