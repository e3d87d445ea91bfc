#include "runtime/execution/boundary.h"

#include <algorithm>

#include "tenon/ffi/containers.h"

namespace tenon::runtime {
namespace {

using compiler::Dim;

bool fits_constants(const abstract::Tensor& type, const RuntimeValue& given) {
  if (type.dtype() != given.dtype() || type.rank() != given.shape().size()) return false;
  for (size_t axis = 0; axis < type.rank(); ++axis) {
    if (type.shape()[axis].constant().value_or(given.shape()[axis]) != given.shape()[axis])
      return false;
  }
  return true;
}

}  // namespace

Boundary::Boundary(Executor& executor) : executor_(executor), frame_(*executor.main) {
  const compiler::Program& program = executor.plan.lowered.program;
  const Routine& main = frame_.routine;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const compiler::Type& declared = executor.plan.lowered.declared[i];
    const auto* ref = declared.get_if<abstract::Ref>();
    const compiler::Type& type = ref ? ref->contents : declared;
    Parameter parameter{program.inputs[i], type, type.get_if<abstract::Tensor>(),
                        main.body.parameters[i], ref != nullptr};
    for (const Dim& dim : parameter.tensor ? parameter.tensor->shape() : compiler::Shape()) {
      const std::optional<std::string> name = dim.as_symbol();
      parameter.symbols.push_back(name ? main.symbols.at(*name) : -1);
      parameter.has_expression |= !name && !dim.constant() && !dim.is_unknown();
    }
    parameter.has_expression |= !parameter.tensor;  // The items of a list bind no symbols.
    has_expression_ |= parameter.has_expression;
    (ref ? state_ : arguments_).push_back(std::move(parameter));
  }
  for (const auto& backend : executor.backends) {
    if (!tensor_device_ && backend->shares_tensors()) tensor_device_ = backend->memory();
  }
  bound_by_.resize(main.symbols.size());
  has_one_output_ =
      program.outputs.size() == 1 && program.type(program.main.results[0]).is<abstract::Tensor>();
}

void Boundary::refuse(const Parameter& parameter, const std::string& given,
                      const std::string& detail) const {
  compiler::fail("{} \"{}\" must be {}, not {}{}", parameter.is_state ? "state" : "input",
                 parameter.input.name, parameter.type.str(), given, detail);
}

void Boundary::match(const Parameter& parameter, const RuntimeValue& given) {
  if (!fits_constants(*parameter.tensor, given)) refuse(parameter, given.str());
  for (size_t axis = 0; axis < parameter.symbols.size(); ++axis) {
    const int symbol = parameter.symbols[axis];
    if (symbol < 0) continue;
    const Parameter*& binder = bound_by_[symbol];
    if (!binder) {
      binder = &parameter;
      frame_.symbols[symbol] = given.shape()[axis];
    } else if (frame_.symbols[symbol] != given.shape()[axis]) {
      refuse(
          parameter, given.str(),
          fmt::format(
              "\n  {} is {} in \"{}\"{}", parameter.tensor->shape()[axis].str(),
              frame_.symbols[symbol], binder->input.name,
              parameter.is_state && !binder->is_state ? "; reset the session to change it" : ""));
    }
  }
}

Boundary::Sizes Boundary::bound_sizes() const {
  Sizes known;
  for (const auto& [name, symbol] : frame_.routine.symbols) {
    if (bound_by_[symbol]) known[name] = frame_.symbols[symbol];
  }
  return known;
}

void Boundary::match_expressions(const Parameter& parameter, const compiler::Type& type,
                                 const RuntimeValue& given, Sizes& known) const {
  if (!parameter.has_expression) return;
  if (const auto* list = type.get_if<abstract::List>()) {
    for (const RuntimeValue& item : given.list())
      match_expressions(parameter, list->element, item, known);
    return;
  }
  for (size_t axis = 0; axis < given.shape().size(); ++axis) {
    const Dim& size = type.as<abstract::Tensor>().shape()[axis];
    // A name that only the items of lists have takes its value from the first.
    if (const auto name = size.as_symbol()) known.emplace(*name, given.shape()[axis]);
    const std::optional<int64_t> wanted = size.substitute(known).constant();
    if (wanted && *wanted != given.shape()[axis])
      refuse(parameter, given.str(), fmt::format("\n  {} is {}", size.str(), *wanted));
  }
}

void Boundary::borrow_for(const Parameter& parameter, RuntimeValue& value, ffi::TensorView given) {
  try {
    borrow(value, given, *executor_.queues, copies_);
  } catch (const ffi::Error& error) {
    throw error.within(fmt::format("in input \"{}\"", parameter.input.name));
  }
}

RuntimeValue Boundary::take_item(const Parameter& parameter, const compiler::Type& type,
                                 ffi::ValueView given) {
  RuntimeValue item;
  if (const auto* list = type.get_if<abstract::List>(); list && given.is<ffi::Array>()) {
    RuntimeValue::Items items;
    for (const ffi::ValueView each : given.as<ffi::Array>())
      items.push_back(take_item(parameter, list->element, each));
    return RuntimeValue(std::move(items));
  }
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (!tensor || !given.is<ffi::TensorView>()) refuse(parameter, given.type().str());
  borrow_for(parameter, item, given.as<ffi::TensorView>());
  if (!fits_constants(*tensor, item)) refuse(parameter, "one with " + item.str());
  return item;
}

void Boundary::take_input(Parameter& parameter, ffi::ValueView given) {
  RuntimeValue& value = frame_.values[parameter.slot];
  if (parameter.input.optional) {
    RuntimeValue::Items items;
    if (!given.is_none())
      items.push_back(take_item(parameter, parameter.type.as<abstract::List>().element, given));
    value = RuntimeValue(std::move(items));
  } else if (given.is_none()) {
    if (!parameter.input.fallback)
      compiler::fail("input \"{}\" is missing; it is {}", parameter.input.name,
                     parameter.type.str());
    if (!parameter.fallback) parameter.fallback = aligned_view(*parameter.input.fallback);
    value = *parameter.fallback;
    value.owner.reset();
  } else if (parameter.tensor && given.is<ffi::TensorView>()) {
    borrow_for(parameter, value, given.as<ffi::TensorView>());
  } else {
    value = take_item(parameter, parameter.type, given);
  }
  if (parameter.tensor) match(parameter, value);
}

void Boundary::start(const Parameter& parameter, RefStorage& storage) {
  if (parameter.input.fallback) {
    storage.assign(aligned_view(*parameter.input.fallback), *executor_.queues);
    return drop_pages(*parameter.input.fallback);
  }
  Sizes known = bound_sizes();
  for (const auto& [name, symbol] : frame_.routine.symbols) known.emplace(name, 1);
  compiler::Integers shape;
  for (const Dim& size : parameter.tensor->shape())
    shape.push_back(size.substitute(known).constant().value_or(0));
  storage.assign_zeros(parameter.tensor->dtype(), shape, *executor_.queues);
}

void Boundary::take_inputs(ffi::ValueSpan inputs, const StateStorage& storage) {
  if (inputs.size() != arguments_.size())
    compiler::fail("the model takes {} inputs, but {} were given", arguments_.size(),
                   inputs.size());
  copies_.clear();
  outputs_.clear();
  downloads_.clear();
  std::ranges::fill(bound_by_, nullptr);
  for (size_t i = 0; i < inputs.size(); ++i) take_input(arguments_[i], inputs[i]);
  for (size_t i = 0; i < storage.size(); ++i) {
    if (storage[i]->has_started()) match(state_[i], storage[i]->contents());
  }
  for (size_t i = 0; i < storage.size(); ++i) {
    if (!storage[i]->has_started()) {
      start(state_[i], *storage[i]);
      match(state_[i], storage[i]->contents());
    }
    frame_.values[state_[i].slot].storage = storage[i];
  }
  if (!has_expression_) return;
  Sizes known = bound_sizes();
  for (size_t i = 0; i < storage.size(); ++i)
    match_expressions(state_[i], state_[i].type, storage[i]->contents(), known);
  for (const Parameter& parameter : arguments_)
    match_expressions(parameter, parameter.type, frame_.values[parameter.slot], known);
}

void Boundary::start_fixed_state(const StateStorage& storage) {
  const auto is_fixed = [](const Dim& size) { return size.constant() || size.is_unknown(); };
  for (size_t i = 0; i < storage.size(); ++i) {
    const bool can_start =
        state_[i].input.fallback || std::ranges::all_of(state_[i].tensor->shape(), is_fixed);
    if (can_start && !storage[i]->has_started()) start(state_[i], *storage[i]);
  }
}

void Boundary::check_state(const StateStorage& storage) {
  std::ranges::fill(bound_by_, nullptr);
  for (size_t i = 0; i < storage.size(); ++i) {
    if (storage[i]->has_started()) match(state_[i], storage[i]->contents());
  }
}

ffi::Value Boundary::give(const RuntimeValue& value) {
  if (value.items) {
    std::vector<ffi::Value> items;
    for (const RuntimeValue& item : value.list()) items.push_back(give(item));
    return ffi::Array(ffi::ValueSpan(items));
  }
  Queues& queues = *executor_.queues;
  // Many users of DLPack ignore a tensor's offset, and on a device it cannot be added to the
  // handle.
  const bool is_free = value.owner && value.memory == output_memory_ &&
                       (!value.memory || value.tensor.byte_offset == 0) &&
                       (has_one_output_ || given_.insert(value.owner.get()).second);
  if (output_memory_) {
    return hand_over(is_free ? value : queues.clone(value, output_memory_),
                     queues.for_memory(output_memory_));
  }
  if (is_free) return hand_over(value);
  if (!value.memory) return copy_out(value, queues);
  RuntimeValue fetched(value.dtype(), value.shape());
  fetched.owner = downloads_.emplace_back(queues.for_memory(nullptr).make_buffer(fetched.bytes()));
  fetched.place(fetched.owner.get(), 0, nullptr);
  queues.start_copy(fetched, value);
  return hand_over(fetched);
}

void Boundary::gather_outputs() {
  const std::vector<compiler::Output>& declared = executor_.plan.lowered.program.outputs;
  if (!given_.empty()) given_.clear();
  for (size_t i = 0; i < declared.size(); ++i) {
    const RuntimeValue& value = frame_.values[frame_.routine.body.results[i]];
    if (!declared[i].optional) {
      outputs_.push_back(give(value));
    } else if (value.length > 1) {
      compiler::fail("output \"{}\" is optional, but has {} items", declared[i].name, value.length);
    } else {
      outputs_.push_back(value.length ? give(value.list()[0]) : ffi::Value());
    }
  }
  copies_.clear();
}

void Boundary::give_outputs(std::span<ffi::Value> outputs) {
  std::ranges::move(outputs_, outputs.begin());
  outputs_.clear();
  downloads_.clear();
}

}  // namespace tenon::runtime
