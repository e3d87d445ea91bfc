// Every operation's derivative against finite differences, and its batching rule against a loop.
// The cases are the conformance check's, which has some for each word of the vocabulary.
#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/ops/table.h"
#include "compiler/passes/rewriter.h"
#include "compiler/transforms/transforms.h"
#include "runtime/conformance/draft.h"
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

using conformance::Draft;
using conformance::Family;
using Reals = std::vector<double>;

constexpr int kSmallCases[] = {0, 2, 3, 5, 10, 12, 14, 15, 17, 22, 24, 26, 27, 29, 34, 38};
constexpr double kStep = 1e-6;

// One call of one operation. Floats are drawn again, away from zero and from each other.
class Case {
 public:
  Case(const Family& family, DType dtype, int number)
      : draft_(environment(), family.name + std::to_string(number), dtype, number),
        program_(draft_.finish(family.draw(draft_))),
        random_(number) {
    for (ValueInfo& value : program_.values) {
      if (value.constant && value.constant->dtype == abstract::float64)
        value.constant = noise(value.type.as<abstract::Tensor>());
    }
  }

  // Runs `body` on inputs of the program's types, and returns its results as doubles.
  std::vector<Reals> evaluate(const Builder::Body& body) {
    Inputs given;
    const Program built = build([&](Builder& builder) {
      Values inputs;
      for (const ValueId id : program_.main.parameters) {
        inputs.push_back(builder.input({}, program_.type(id)));
        const Constant data =
            !is_integer(inputs.back().dtype()) ? noise(inputs.back().tensor()) : draft_.data(id, 0);
        given.emplace_back(ffi::Tensor::wrap(data.dtype, data.shape, data.data.get(), data.data));
      }
      Values results = body(inputs);
      for (Value& result : results) result = convert(result, abstract::float64);
      return results;
    });
    Session session(compile(built, "reference"));
    std::vector<Reals> results;
    for (const ffi::Value& result : run_all(session, given)) {
      const std::span<double> values = result.as<ffi::TensorView>().values<double>();
      results.emplace_back(values.begin(), values.end());
    }
    return results;
  }

  Value apply(Builder& builder, const Values& inputs) const {
    return inline_program(builder, program_, inputs).at(0);
  }
  bool has_inputs() const { return !program_.inputs.empty(); }
  const Type& result_type() const { return program_.type(program_.main.results.at(0)); }

 private:
  Constant noise(const abstract::Tensor& like) {
    const Integers shape = conformance::evaluate(like.shape(), draft_.calls[0]);
    Reals values(Constant{.shape = shape}.size());
    for (double& value : values) value = std::uniform_real_distribution(0.3, 1.7)(random_);
    for (double& value : values) value *= like.dtype() != abstract::boolean || value > 1;
    const Constant wide = Constant::copy_of(abstract::float64, shape, values.data());
    const std::string dtype(name(like.dtype()));
    return environment().evaluate("convert", {wide}, {{"dtype", dtype}}, like.dtype(), shape);
  }

  Draft draft_;
  Program program_;
  std::mt19937 random_;
};

std::unique_ptr<Case> draw(const Family& family, DType dtype, int number) try {
  auto sample = std::make_unique<Case>(family, dtype, number);
  const auto alone = [&](const Values& inputs) {
    return Values{sample->apply(*inputs[0].builder, inputs)};
  };
  return sample->has_inputs() && !sample->evaluate(alone)[0].empty() ? std::move(sample) : nullptr;
} catch (const std::runtime_error&) {
  return nullptr;  // The operation does not take that dtype, or the case is one of a fault.
}

// Returns how many finite pairs it has compared.
int expect_near(const Reals& actual, const Reals& expected, double tolerance) {
  EXPECT_EQ(actual.size(), expected.size());
  int count = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (!std::isfinite(expected[i])) continue;
    EXPECT_NEAR(actual[i], expected[i], tolerance * (1 + std::abs(expected[i]))) << "element " << i;
    ++count;
  }
  return count;
}

Value total(Value x) {
  Integers axes;
  while (std::ssize(axes) < x.rank()) axes.push_back(axes.size());
  return reshape(reduce_sum(x, axes), {});
}

// A fixed, uneven tensor of the same type.
Value direction_for(Value x) { return sin(x * 37); }

Values both_modes_and_differences(const Case& sample, const Values& inputs) {
  Builder& builder = *inputs[0].builder;
  const auto function = [&](const Values& given) { return Values{sample.apply(builder, given)}; };
  Values tangents(inputs.size()), above = inputs, below = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != abstract::float64) continue;
    tangents[i] = direction_for(inputs[i]);
    above[i] = inputs[i] + tangents[i] * kStep;
    below[i] = inputs[i] - tangents[i] * kStep;
  }
  const Value forward = jvp(builder, function, inputs, tangents).tangents[0];
  const Vjp reverse = vjp(builder, function, inputs);
  const Value cotangent = direction_for(reverse.results[0]);
  const Values back = reverse.pullback({cotangent});
  Value backwards = scalar(builder, 0, abstract::float64);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tangents[i]) backwards = backwards + total(back[i] * tangents[i]);
  }
  const Value differences = (function(above)[0] - function(below)[0]) / (2 * kStep);
  return {forward, differences, backwards, total(differences * cotangent)};
}

// Three instances, which differ in the inputs that `mask` picks.
Values batched_and_looped(const Case& sample, const Values& inputs, unsigned mask) {
  Builder& builder = *inputs[0].builder;
  std::vector<Values> instances(3, inputs);
  Values stacked = inputs, looped;
  std::vector<std::optional<int64_t>> axes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value x = inputs[i];
    if (!(mask >> (inputs.size() - 1 - i) & 1)) continue;
    if (x.rank() > 0) instances[1][i] = index(x, {Range{.step = -1}});
    if (is_floating(x.dtype())) instances[2][i] = x * x;
    axes[i] = i % (x.rank() + 1);
    Values parts;
    for (const Values& instance : instances) parts.push_back(unsqueeze(instance[i], {*axes[i]}));
    stacked[i] = concat(parts, *axes[i]);
  }
  for (const Values& instance : instances)
    looped.push_back(unsqueeze(sample.apply(builder, instance), {0}));
  const auto function = [&](const Values& given) { return Values{sample.apply(builder, given)}; };
  return {vmap(builder, function, stacked, axes, {.size = 3})[0], concat(looped, 0)};
}

class Rules : public testing::TestWithParam<size_t> {
 protected:
  const Family family = conformance::operation_families()[GetParam()];
  const Operation& op = *find_operation(family.name);
};

TEST_P(Rules, DerivativesAgreeWithFiniteDifferences) {
  int cases = 0, forward = 0, reverse = 0;
  for (const int number : kSmallCases) {
    SCOPED_TRACE(number);
    const auto sample =
        &op == &kStore || &op == &kBitcast ? nullptr : draw(family, abstract::float64, number);
    if (!sample || sample->result_type().as<abstract::Tensor>().dtype() != abstract::float64)
      continue;
    const auto results = sample->evaluate([&](const Values& inputs) {
      const auto is_real = [](Value x) { return x.dtype() == abstract::float64; };
      return std::ranges::any_of(inputs, is_real) ? both_modes_and_differences(*sample, inputs)
                                                  : Values();
    });
    if (results.empty()) continue;
    ++cases;
    forward += expect_near(results[0], results[1], 1e-5);
    reverse += expect_near(results[2], results[3], 1e-5);
  }
  EXPECT_EQ(forward > 0, cases > 0);
  EXPECT_EQ(reverse > 0, cases > 0);
  const bool gives_no_floats = &op == &kBitcast || &op == &kConvert;
  if (op.derivative && !gives_no_floats) {
    EXPECT_GT(cases, 0);
  }
}

TEST_P(Rules, BatchingAgreesWithALoop) {
  // The runtime's own, one whose size depends on data, and two without operands.
  if (&op == &kStore || &op == &kNonzero || &op == &kIota || &op == &kSizes) GTEST_SKIP();
  int compared = 0;
  for (const int number : kSmallCases) {
    SCOPED_TRACE(number);
    auto sample = draw(family, abstract::uint8, number);
    if (auto real = draw(family, abstract::float64, number); real && (number % 2 || !sample))
      sample = std::move(real);
    if (!sample) sample = draw(family, abstract::boolean, number);
    if (!sample) sample = draw(family, abstract::float32, number);
    if (!sample) sample = draw(family, abstract::int32, number);
    for (unsigned mask = 1; sample && mask < 8; ++mask) {
      const auto results = sample->evaluate(
          [&](const Values& inputs) { return batched_and_looped(*sample, inputs, mask); });
      compared += expect_near(results[0], results[1], 1e-12);
    }
  }
  EXPECT_GT(compared, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, Rules,
                         testing::Range<size_t>(0, conformance::operation_families().size()),
                         [](const auto& each) {
                           return conformance::operation_families()[each.param].name;
                         });

}  // namespace
}  // namespace tenon::runtime::tests
