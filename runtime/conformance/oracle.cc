#include "runtime/conformance/oracle.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "compiler/ops/table.h"

namespace tenon::conformance {
namespace {

// In units in the last place of float32, or of float64 for that dtype. The first two are what
// OpenCL allows for division and for its least exact functions.
constexpr double kArithmeticError = 3, kFunctionError = 16, kSumError = 32;

bool is_among(const Operation* op, std::initializer_list<const Operation*> list) {
  return std::ranges::count(list, op) > 0;
}

double rounding_error(const Operation* op) {
  if (is_among(op, {&kAdd, &kSub, &kMul, &kDiv, &kSqrt})) return kArithmeticError;
  const bool function =
      is_among(op, {&kExp, &kExpm1, &kLog, &kLog1p, &kSin, &kCos, &kTanh, &kErf, &kPow, &kAtan2});
  return function ? kFunctionError : 0;
}

double epsilon_of(DType dtype) { return dtype == abstract::float64 ? DBL_EPSILON : FLT_EPSILON; }

// Allows a backend to flush subnormals.
double least_of(DType dtype) { return dtype == abstract::float64 ? DBL_MIN : FLT_MIN; }

Reals added(Reals values, const Reals& slack, double factor) {
  for (size_t i = 0; i < slack.size(); ++i) values[i] += factor * slack[i];
  return values;
}

Attributes combining(Attributes attributes, const char* how) {
  for (Attribute& attribute : attributes) {
    if (attribute.name == "combine") attribute.value = how;
  }
  return attributes;
}

}  // namespace

// A node with all of its sizes known.
struct Oracle::Step {
  const Operation* op;
  std::vector<Estimate> operands;
  Attributes attributes;
  DType dtype;
  Integers shape;

  bool combines(std::string_view how) const {
    return attributes.has("combine") && attributes.text("combine") == how;
  }
  bool multiplies() const { return is_among(op, {&kReduceProd, &kCumprod}) || combines("mul"); }
  bool adds() const {
    return is_among(op, {&kReduceSum, &kCumsum, &kMatmul, &kConv}) || combines("add");
  }
  bool inherits_slack() const {
    return std::ranges::any_of(operands,
                               [](const Estimate& operand) { return !operand.slack.empty(); });
  }
};

Oracle::Oracle(const Environment& environment, DType dtype, std::string_view precision)
    : environment_(environment),
      narrow_(spacing_of(dtype)),
      product_error_(precision == "bf16"   ? 0x1p-7
                     : precision == "int8" ? 0x1p-3
                                           : 0),
      quantises_(precision == "int8") {}

Oracle Oracle::without_slack() const {
  Oracle plain = *this;
  plain.bounds_errors_ = false;
  return plain;
}

Oracle::Spacing Oracle::spacing_of(DType dtype) const {
  if (!is_floating(dtype) || dtype.bits > 16) return {};
  const double one = 1;
  const Constant narrow =
      environment_.evaluate("convert", {Constant::copy_of(abstract::float64, {}, &one)},
                            {{"dtype", std::string(name(dtype))}}, dtype, {});
  uint16_t bits = 0;
  std::memcpy(&bits, narrow.data.get(), size_of(dtype));
  const auto decode = [&](uint16_t pattern) {
    return reals(Constant::copy_of(dtype, {}, &pattern))[0];
  };
  return {decode(bits + 1) - 1, decode(1)};
}

Reals Oracle::reals(const Constant& constant) const {
  const Constant wide = environment_.evaluate("convert", {constant}, {{"dtype", "f64"}},
                                              abstract::float64, constant.shape);
  const auto* first = static_cast<const double*>(wide.data.get());
  return {first, first + wide.size()};
}

void Oracle::run(const Program& program, const Node& node, const Sizes& sizes,
                 Estimates& known) const {
  if (node.is(kWhile)) return run_loop(program, node, known);
  const ValueId result = node.is(kStore) ? node.operands[0] : node.results[0];
  Step step{node.op,
            {},
            node.attributes,
            program.tensor(result).dtype(),
            evaluate(program.tensor(result).shape(), sizes)};
  Attributes::for_each_dim(step.attributes, [&](Dim& dim) { dim = dim.substitute(sizes); });
  for (const ValueId id : node.operands) {
    step.operands.push_back(known.contains(id) ? known.at(id)
                                               : Estimate{program.values[id].constant.value()});
  }
  if (node.op->decompose) {
    std::vector<Estimate> parts = node.is(kMatmulQuantizedInt8) && bounds_errors_
                                      ? Oracle(environment_, step.dtype, "int8").decompose(step)
                                      : decompose(step);
    for (size_t i = 0; i < parts.size(); ++i) known[node.results[i]] = std::move(parts[i]);
    return;
  }
  if (node.is(kStore) && node.operands.size() > 2) {
    step.op = &kScatter;
  } else if (node.is(kStore) && step.combines("replace")) {
    step = {
        &kBroadcast, {step.operands[1]}, {{"shape", as_dims(step.shape)}}, step.dtype, step.shape};
  } else if (node.is(kStore)) {
    step.op = find_operation(node.attributes.text("combine"));
    step.attributes.clear();
  }
  known[result] = estimate(std::move(step));
}

// Only a decomposition has one, so its sizes are constants.
void Oracle::run_loop(const Program& program, const Node& node, Estimates& known) const {
  const auto estimates_of = [&](const ValueIds& ids) {
    std::vector<Estimate> all;
    for (const ValueId id : ids) {
      all.push_back(known.contains(id) ? known.at(id)
                                       : Estimate{program.values[id].constant.value()});
    }
    return all;
  };
  const Block& body = node.regions[0];
  std::vector<Estimate> state = estimates_of(node.operands);  // The predicate comes first.
  while (reals(state[0].value)[0] != 0) {
    for (size_t i = 1; i < state.size(); ++i) known[body.parameters[i - 1]] = state[i];
    for (const Node& each : body.nodes) run(program, each, {}, known);
    state = estimates_of(body.results);
  }
  for (size_t i = 1; i < state.size(); ++i) known[node.results[i - 1]] = state[i];
}

Estimate Oracle::estimate(Step step) const {
  std::vector<Constant> operands;
  for (const Estimate& operand : step.operands) operands.push_back(operand.value);
  Estimate result{
      environment_.evaluate(step.op->name(), operands, step.attributes, step.dtype, step.shape)};
  if (is_among(step.op, {&kEqual, &kLess, &kLessEqual}) && step.inherits_slack()) {
    result.slack = undecided(step);
  }
  if (!is_floating(step.dtype) || !bounds_errors_) return result;
  if (step.adds() || step.multiplies()) {
    result.slack = accumulated_slack(step, result.value);
  } else if (step.op->form == Form::kElementwise) {
    result.slack = elementwise_slack(step, result.value);
  } else if (step.inherits_slack()) {
    result.slack = moved_slack(std::move(step));
  }
  for (double& slack : result.slack) slack = std::isfinite(slack) ? slack : 0;
  return result;
}

std::vector<Estimate> Oracle::decompose(const Step& step) const {
  Builder builder(environment_);
  Values operands;
  Estimates known;
  for (const Estimate& operand : step.operands) {
    operands.push_back(
        builder.input({}, abstract::Tensor(operand.value.dtype, as_dims(operand.value.shape))));
    known[operands.back().id] = operand;
  }
  const Values results = step.op->decompose({builder, *step.op, operands, step.attributes});
  for (const Value& result : results) {
    if (result.constant()) known[result.id] = {*result.constant()};
  }
  const Program program = builder.finish(std::vector<Output>(results.size()), results);
  for (const Node& node : program.main.nodes) run(program, node, {}, known);
  std::vector<Estimate> estimates;
  for (const ValueId result : program.main.results) {
    Estimate& estimate = estimates.emplace_back(known.at(result));
    // Another formula for the same function, such as a sigmoid by tanh, loses other tiny results.
    for (double& slack : estimate.slack) slack += epsilon_of(estimate.value.dtype);
  }
  return estimates;
}

// The step on these elements in place of its float operands.
Reals Oracle::in_double(const Step& step, const std::vector<Reals>& operands) const {
  std::vector<Constant> constants;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Constant& given = step.operands[i].value;
    constants.push_back(is_floating(given.dtype)
                            ? Constant::copy_of(abstract::float64, given.shape, operands[i].data())
                            : given);
  }
  return reals(environment_.evaluate(step.op->name(), constants, step.attributes, abstract::float64,
                                     step.shape));
}

// 1 where the operands of a comparison are nearer than their slack, so that either answer is right.
Reals Oracle::undecided(Step step) const {
  if (!is_floating(step.operands[0].value.dtype)) return {};
  std::vector<Reals> values, slacks;
  for (const Estimate& operand : step.operands) {
    values.push_back(reals(operand.value));
    slacks.push_back(added(Reals(operand.value.size()), operand.slack, 1));
  }
  step.op = &kSub;
  const Reals gaps = in_double(step, values);
  step.op = &kAdd;
  Reals flags = in_double(step, slacks);
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = std::abs(gaps[i]) < flags[i];
  return flags;
}

Reals Oracle::elementwise_slack(const Step& step, const Constant& result) const {
  const bool rounds =
      rounding_error(step.op) > 0 || (step.op == &kConvert && step.inherits_slack());
  if (!rounds && !step.inherits_slack()) return {};
  Reals slack = reals(result);
  const double unit =
      std::max(rounding_error(step.op), 1.0) * epsilon_of(step.dtype) + narrow_.relative;
  for (double& each : slack)
    each = rounds ? unit * std::abs(each) + least_of(step.dtype) + narrow_.least : 0;
  if (!step.inherits_slack()) return slack;

  std::vector<Reals> operands;
  for (const Estimate& operand : step.operands) operands.push_back(reals(operand.value));
  const Reals middle = in_double(step, operands);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (step.operands[i].slack.empty()) continue;
    const auto moved = [&](double direction) {
      std::vector<Reals> changed = operands;
      changed[i] = added(operands[i], step.operands[i].slack, direction);
      return added(in_double(step, changed), middle, -1);
    };
    const Reals down = moved(-1), up = moved(1);
    for (size_t j = 0; j < slack.size(); ++j)
      slack[j] += std::fmax(std::fmax(std::abs(down[j]), std::abs(up[j])), 0);
  }
  return slack;
}

// Terms may be taken in any order, so the error follows their magnitudes and not the result's.
Reals Oracle::accumulated_slack(const Step& step, const Constant& result) const {
  std::vector<Reals> magnitudes, raised;
  double largest = 1;
  for (const Estimate& operand : step.operands) {
    for (double& each : magnitudes.emplace_back(reals(operand.value))) each = std::abs(each);
    raised.push_back(added(magnitudes.back(), operand.slack, 1));
    largest = std::max(largest, double(operand.value.size()));
  }
  const double terms = step.multiplies() ? largest : std::sqrt(largest / double(result.size() + 1));
  const double unit = (kSumError + terms) * epsilon_of(step.dtype) + narrow_.relative;

  const Reals total = in_double(step, magnitudes);
  Reals slack =
      step.inherits_slack() ? added(in_double(step, raised), total, -1) : Reals(total.size());
  if (is_among(step.op, {&kMatmul, &kConv}) && product_error_ > 0) {
    slack = quantises_ ? added(slack, quantisation_slack(step, raised, total), 1)
                       : added(slack, total, product_error_);
  }
  Reals roundings(total.size(), 1);
  if (step.op == &kScatter) {
    // Each update of an element is rounded to the dtype.
    for (Reals& operand : magnitudes) operand.assign(operand.size(), 1);
    roundings = in_double(
        {step.op, step.operands, combining(step.attributes, "add"), step.dtype, step.shape},
        magnitudes);
  }
  for (size_t i = 0; i < slack.size(); ++i)
    slack[i] += roundings[i] * (unit * total[i] + least_of(step.dtype) + narrow_.least);
  return slack;
}

// Each factor may be off by a whole step of a byte that spans its operand. Where a few elements
// dwarf the rest that would allow anything, so a share of the total bounds it too.
Reals Oracle::quantisation_slack(const Step& step, const std::vector<Reals>& magnitudes,
                                 const Reals& total) const {
  constexpr double kSteps = 126;
  std::vector<Reals> raised = magnitudes;
  for (Reals& operand : raised) {
    const double spacing = operand.empty() ? 0 : std::ranges::max(operand) / kSteps;
    for (double& each : operand) each += spacing;
  }
  Reals slack = added(in_double(step, raised), total, -1);
  for (size_t i = 0; i < slack.size(); ++i)
    slack[i] = std::fmin(slack[i], product_error_ * total[i]);
  return slack;
}

// For an operation that only chooses among elements: the greatest slack of those that it may
// choose.
Reals Oracle::moved_slack(Step step) const {
  std::vector<Reals> slacks;
  for (const Estimate& operand : step.operands)
    slacks.push_back(added(Reals(operand.value.size()), operand.slack, 1));
  if (step.op == &kReduceMin) step.op = &kReduceMax;
  step.attributes = combining(step.attributes, "max");
  return in_double(step, slacks);
}

bool meets_requirements(const Program& program, const Sizes& sizes) {
  return std::ranges::all_of(program.main.nodes, [&](const Node& node) {
    if (!node.is(kRequire)) return true;
    const Integers sides =
        evaluate({node.attributes.dim("left"), node.attributes.dim("right")}, sizes);
    const auto relation = static_cast<Relation>(node.attributes.integer("relation"));
    if (relation == Relation::kLessEqual) return sides[0] <= sides[1];
    return sides[0] == sides[1] || (relation == Relation::kBroadcasts && sides[0] == 1);
  });
}

}  // namespace tenon::conformance
