#include "runtime/conformance/region.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace tenon::conformance {
namespace {

// The memory of one call, and the host's side of it.
class Stage : TenonLaunch {
 public:
  Stage(const Region& region, const Call& call, runtime::Queue& queue)
      : TenonLaunch{sizeof(TenonLaunch), nullptr, queue.handle(), lend_workspace, size_output},
        region_(region),
        call_(call),
        queue_(queue),
        symbols_(evaluate(region.symbols, call.sizes)) {
    symbols = symbols_.data();
    threads = region.threads;
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      Slot& slot = slots_.emplace_back(
          Slot{region.inputs[i], call.layouts[i], {call.inputs[i].dtype, call.inputs[i].shape}});
      if (!region.kernel.absorbed[i]) fill(slot, slot.layout.spread(call.inputs[i]));
    }
    for (const ValueId id : region.outputs) {
      const abstract::Tensor& type = region.program->tensor(id);
      const Integers shape = evaluate(type.shape(), call.sizes);
      Slot& slot = slots_.emplace_back(Slot{id, {}, {type.dtype(), shape}});
      if (std::ranges::count(shape, -1) == 0) clear(slot, shape);
    }
  }

  // Returns the error that the region reported, if any.
  std::optional<std::string> run() {
    std::vector<TenonValue> arguments{tenon_pointer(static_cast<TenonLaunch*>(this))};
    for (const Slot& slot : slots_) arguments.push_back(tenon_tensor_view(&slot.value.tensor));
    std::optional<std::string> failure;
    for (const bool waits : {false, true}) {
      try {
        waits ? queue_.wait() : region_.kernel(arguments.data(), arguments.size());
      } catch (const ffi::Error& error) {
        if (!failure) failure = error.what();
      }
    }
    if (!misuse_.empty()) throw Fault(misuse_);
    return failure;
  }

  Estimates collect(bool succeeded) const {
    if (workspace_) workspace_->read();
    Estimates results;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      const bool is_input = i < region_.inputs.size();
      if (!slot.buffer && !is_input && succeeded)
        throw Fault(fmt::format("never calls allocate_output for v{}", slot.id));
      if (!slot.buffer) continue;
      const std::string contents = slot.buffer->read();
      if (is_input && !region_.written[i]) {
        if (contents != slot.first_contents)
          throw Fault(fmt::format("writes to v{}, which it may only read", slot.id));
        continue;
      }
      const Constant& value = results[slot.id].value =
          slot.layout.collect(contents, slot.value.dtype());
      if (is_input && slot.layout.spread(value) != contents)
        throw Fault(fmt::format("writes between the elements of v{}", slot.id));
    }
    return results;
  }

 private:
  struct Slot {
    ValueId id;
    Layout layout;
    runtime::RuntimeValue value;
    std::string first_contents = {};
    std::optional<GuardedBuffer> buffer = {};
  };

  void fill(Slot& slot, std::string contents) const {
    const TenonPlace place =
        slot.buffer.emplace(queue_, fmt::format("v{}", slot.id), contents, call_.fenced).place();
    slot.first_contents = std::move(contents);
    std::ranges::copy(slot.layout.shape, slot.value.tensor.shape);
    std::ranges::copy(slot.layout.strides, slot.value.tensor.strides);
    slot.value.place(place.data, place.offset + slot.layout.first * size_of(slot.value.dtype()),
                     queue_.memory());
  }

  void clear(Slot& slot, const Integers& shape) const {
    slot.layout = Layout::dense(shape);
    fill(slot, std::string(slot.layout.span * size_of(slot.value.dtype()), kUnwritten));
  }

  static int lend_workspace(const TenonLaunch* launch, uint64_t bytes, TenonPlace* place,
                            TenonValue* error) try {
    const auto& self = *static_cast<const Stage*>(launch);
    if (self.workspace_) throw Fault(self.misuse_ = "asks for a workspace twice in one call");
    *place =
        self.workspace_.emplace(self.queue_, "its workspace", std::string(bytes, kUnwritten), false)
            .place();
    return 0;
  } catch (...) {
    return ffi::fail_with_current_exception(error);
  }

  static int size_output(const TenonLaunch* launch, int32_t output, const int64_t* shape,
                         TenonValue* error) try {
    const auto& self = *static_cast<const Stage*>(launch);
    Slot& slot = self.slots_.at(self.region_.inputs.size() + output);
    if (output < 0 || slot.buffer)
      throw Fault(self.misuse_ =
                      fmt::format("calls allocate_output for v{}, which has memory", slot.id));
    self.clear(slot, {shape, shape + slot.value.tensor.ndim});
    self.queue_.wait();  // The runtime leaves no work of its own on the queue here.
    return 0;
  } catch (...) {
    return ffi::fail_with_current_exception(error);
  }

  const Region& region_;
  const Call& call_;
  runtime::Queue& queue_;
  Integers symbols_;
  // The ABI hands the callbacks a const pointer.
  mutable std::deque<Slot> slots_;
  mutable std::optional<GuardedBuffer> workspace_;
  mutable std::string misuse_;
};

std::string position_of(int64_t index, const Integers& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return abstract::str(position);
}

std::string element_text(const Constant& tensor, const Reals& reals, size_t index) {
  if (tensor.dtype == abstract::float64) return fmt::format("{}", reals[index]);
  if (is_floating(tensor.dtype)) return fmt::format("{}", float(reals[index]));
  const size_t width = size_of(tensor.dtype);
  if (tensor.dtype == abstract::boolean) return std::to_string(uint8_t(tensor.bytes()[index]));
  const int64_t value =
      Constant::copy_of(tensor.dtype, {}, &tensor.bytes()[index * width]).integers()[0];
  return is_signed(tensor.dtype) ? std::to_string(value) : std::to_string(uint64_t(value));
}

void compare(ValueId id, const Constant& actual, const Estimate& expected, const Oracle& oracle) {
  if (actual.shape != expected.value.shape) {
    throw Fault(fmt::format("gives v{} the shape {}, not {}", id, str(as_dims(actual.shape)),
                            str(as_dims(expected.value.shape))));
  }
  if (actual.bytes() == expected.value.bytes()) return;
  const Reals got = oracle.reals(actual), wanted = oracle.reals(expected.value);
  const size_t width = size_of(actual.dtype);
  const auto bytes_at = [&](const Constant& tensor, size_t i) {
    return tensor.bytes().substr(i * width, width);
  };
  const auto slack_at = [&](size_t i) { return expected.slack.empty() ? 0 : expected.slack[i]; };
  std::vector<size_t> wrong;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool agrees = !is_floating(actual.dtype)
                            ? bytes_at(actual, i) == bytes_at(expected.value, i) || slack_at(i) > 0
                        : std::isnan(wanted[i])
                            ? std::isnan(got[i])
                            : got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= slack_at(i);
    if (!agrees) wrong.push_back(i);
  }
  if (wrong.empty()) return;
  const size_t first = wrong[0];
  const bool unwritten = width > 1 && is_floating(actual.dtype) &&
                         bytes_at(actual, first) == std::string(width, kUnwritten);
  throw Fault(fmt::format(
      "v{}{} is {}, but must be {}{} ({} of {} elements are wrong)", id,
      position_of(first, actual.shape),
      unwritten ? "unwritten or made from unwritten memory" : element_text(actual, got, first),
      element_text(expected.value, wanted, first),
      slack_at(first) > 0 ? fmt::format(" ± {:.1e}", slack_at(first)) : "", wrong.size(),
      got.size()));
}

std::string attribute_text(const Attribute& attribute) {
  if (const auto* dim = std::get_if<Dim>(&attribute.value)) return dim->str();
  if (const auto* dims = std::get_if<Shape>(&attribute.value)) return str(*dims);
  if (const auto* real = std::get_if<double>(&attribute.value)) return fmt::format("{}", *real);
  return '"' + std::get<std::string>(attribute.value) + '"';
}

}  // namespace

Estimates run_checked(const Region& region, const Call& call, runtime::Queue& queue,
                      const Oracle& oracle) {
  Stage stage(region, call, queue);
  const std::optional<std::string> failure = stage.run();
  Estimates results = stage.collect(!failure);
  if (failure && call.due_error.empty()) throw Fault("fails on valid operands: " + *failure);
  if (!failure && !call.due_error.empty())
    throw Fault("succeeds where it must fail: " + call.due_error);
  for (const auto& [id, expected] : call.expected)
    compare(id, results.at(id).value, expected, oracle);
  return results;
}

std::string describe(const Region& region) {
  const Program& program = *region.program;
  std::string text;
  for (const ValueId id : region.inputs) {
    text += fmt::format("    v{}: {}{}\n", id, program.tensor(id).str(),
                        program.values[id].constant ? ", a constant" : "");
  }
  for (const Node* node : region.nodes) {
    std::string arguments;
    for (const ValueId id : node->operands) arguments += fmt::format(", v{}", id);
    for (const Attribute& attribute : node->attributes)
      arguments += fmt::format(", {}={}", attribute.name, attribute_text(attribute));
    text += "    ";
    for (const ValueId id : node->results)
      text += fmt::format("v{}: {} = ", id, program.tensor(id).str());
    text += fmt::format("{}({})\n", node->op->name(), arguments.erase(0, 2));
  }
  return text;
}

std::string describe(const Region& region, const Call& call, const Oracle& oracle) {
  constexpr int64_t kMostShown = 24;
  std::string text = "  called with\n";
  for (const auto& [name, value] : call.sizes)
    text += fmt::format("    {} = {}\n", name, value.str());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Constant& input = call.inputs[i];
    text += fmt::format("    v{}: {}{}", region.inputs[i], name(input.dtype),
                        str(as_dims(input.shape)));
    const Integers& strides = call.layouts[i].strides;
    if (strides != Layout::dense(input.shape).strides)
      text += " with strides " + str(as_dims(strides));
    if (input.size() > 0 && input.size() <= kMostShown) {
      const Reals reals = oracle.reals(input);
      for (size_t j = 0; j < reals.size(); ++j)
        text += (j ? ", " : " = ") + element_text(input, reals, j);
    }
    text += '\n';
  }
  return text;
}

}  // namespace tenon::conformance
