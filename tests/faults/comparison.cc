#include "tests/faults/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "formats/tensors/convert.h"
#include "tenon/abstract/dtype.h"
#include "tenon/tenon.h"

namespace tenon::tests {
namespace {

constexpr int64_t kSymbolValue = 3, kMostInputElements = 1 << 16;
constexpr int kRuns = 2;  // The second sees the first's state.
// Float16 rounds by about this much at each operation, which `cpu` need not do within a chain.
constexpr double kNudge = 0x1p-7;
// Beyond it, a sum in float32 may overflow or cancel where `reference`'s in float64 does not.
constexpr double kLargestCompared = 1e4;

Options options_for(const char* backend) {
  return {.backend = backend,
          .threads = 1,
          .seed = 0,
          .memory_budget = 64 << 20,
          .timeout = 1,
          .optimise = backend != std::string_view("reference")};
}

std::vector<int64_t> sample_shape(const Port& port) {
  std::vector<int64_t> shape;
  double count = 1;
  for (const Dim& size : port.shape.value_or(Shape())) {
    shape.push_back(size.constant().value_or(kSymbolValue));
    count *= std::max<int64_t>(shape.back(), 1);
  }
  if (count > kMostInputElements) throw Error("MemoryError", "an input is too large");
  return shape;
}

// Integers are small, so that they serve as indices. Each real is moved up or down by `nudge`.
Inputs sample_inputs(const Model& model, double nudge) {
  std::minstd_rand random;
  Inputs inputs;
  for (const Port& port : model.inputs()) {
    if (port.has_default) continue;
    const Tensor wide = Tensor::empty(float64, sample_shape(port));
    for (double& element : wide.values<double>()) {
      const double real = random() % 4001 / 1000.0 - 2, sign = random() % 2 ? 1 : -1;
      element = abstract::is_floating(port.dtype) ? real * (1 + sign * nudge) : real > 0;
    }
    const Tensor tensor = formats::cast(wide, port.dtype, port.name);
    inputs[port.name] = port.is_list ? Value(ffi::Array{tensor, tensor}) : Value(tensor);
  }
  return inputs;
}

// The tensors among the outputs of each run, and then the state.
std::vector<Tensor> results_of(const Model& model, double nudge = 0) {
  Session session = model.session();
  const Inputs inputs = sample_inputs(model, nudge);
  std::vector<Tensor> results;
  for (int run = 0; run < kRuns; ++run) {
    const Outputs outputs = session.run(inputs);
    for (const Value& value : outputs.values()) {
      if (value.is<Tensor>()) results.push_back(value.as<Tensor>());
    }
  }
  for (const auto& named : session.state()) results.push_back(named.second);
  return results;
}

bool have_one_type(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && std::ranges::equal(a.shape(), b.shape());
}

std::vector<double> reals_of(const Tensor& tensor) {
  const Tensor wide = formats::cast(tensor, float64, "a result");
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

// A program may amplify rounding without bound, as `floor` and `tan` do. So an element may differ
// by as much as any in its tensor changed when the inputs were nudged.
std::optional<std::string> difference_of(const Tensor& got, const Tensor& wanted,
                                         const Tensor& nudged) {
  if (!have_one_type(wanted, nudged)) return std::nullopt;
  if (!have_one_type(got, wanted)) return "has another type";
  const std::vector<double> ours = reals_of(got), theirs = reals_of(wanted);
  const std::vector<double> moved = reals_of(nudged);
  const DType dtype = wanted.dtype();
  const double rounding = !abstract::is_floating(dtype) ? 0 : dtype.bits < 32 ? 2e-2 : 1e-4;
  double bound = 0;
  for (size_t i = 0; i < theirs.size(); ++i) {
    if (std::isnan(theirs[i]) && std::isnan(moved[i])) continue;
    if (!(std::abs(theirs[i]) + std::abs(moved[i]) < kLargestCompared)) return std::nullopt;
    bound = std::max({bound, std::abs(theirs[i] - moved[i]), rounding * (1 + std::abs(theirs[i]))});
  }
  for (size_t i = 0; i < theirs.size(); ++i) {
    if (!std::isnan(theirs[i]) && !(std::abs(ours[i] - theirs[i]) <= bound))
      return fmt::format("has {} at {}, and not {}", ours[i], i, theirs[i]);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> difference_between_backends(std::string_view contents) {
  const Model reference = load_from_memory(contents, options_for("reference"));
  std::vector<Tensor> got;
  std::optional<Error> failure;
  try {
    got = results_of(load_from_memory(contents, options_for("cpu")));
  } catch (const Error& error) {
    const std::string_view kind = error.kind();
    if (kind == "MemoryError" || kind == "TimeoutError") return std::nullopt;
    failure = error;
  }
  const std::vector<Tensor> wanted = results_of(reference), nudged = results_of(reference, kNudge);
  if (failure) return fmt::format("only cpu fails: {}", failure->what());
  if (nudged.size() != wanted.size()) return std::nullopt;
  if (got.size() != wanted.size()) return "cpu gives another number of results";
  for (size_t i = 0; i < got.size(); ++i) {
    if (const auto difference = difference_of(got[i], wanted[i], nudged[i]))
      return fmt::format("result {} on cpu {}", i, *difference);
  }
  return std::nullopt;
}

}  // namespace tenon::tests
