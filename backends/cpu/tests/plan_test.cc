// Which steps a region becomes. The conformance check says whether they are right.
#include <gtest/gtest.h>

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {
namespace {

using Kinds = std::vector<std::string>;
using ffi::float16;
using ffi::float32;

void never_called(const PanelProduct&) { FAIL(); }
void identity_map(const Lines*, int64_t, int64_t) {}

// Planning only asks which kernels there are.
Kernels kernels_with(const Extensions& extensions) {
  static const std::vector<Map> maps = [] {
    constexpr Element kFloat = Element::kFloat32;
    std::vector<Map> all;
    for (const char* op : {"relu", "gelu", "tanh", "round", "sub"}) {
      all.push_back({op, kFloat, kFloat, identity_map});
    }
    for (const Element narrow : {Element::kFloat16, Element::kBfloat16}) {
      all.push_back({"convert", narrow, kFloat, identity_map});
      all.push_back({"convert", kFloat, narrow, identity_map});
    }
    all.push_back({});
    return all;
  }();
  return {.lanes = 16,
          .panel = 64,
          .tile_rows = 6,
          .maps = maps.data(),
          .scalar_maps = &maps.back(),
          .multiply_bfloat16 = extensions.bfloat16 ? never_called : nullptr,
          .multiply_bytes = extensions.vnni ? never_called : nullptr,
          .multiply_levels = extensions.vnni ? never_called : nullptr};
}

class Plans : public testing::Test {
 protected:
  int input(DType dtype, plugins::Shape shape) {
    graph_.inputs.push_back(static_cast<int>(graph_.values.size()));
    graph_.values.push_back({.dtype = dtype, .shape = std::move(shape)});
    return graph_.inputs.back();
  }

  int zeros(DType dtype, plugins::Shape shape) {
    const int value = input(dtype, std::move(shape));
    graph_.values[value].constant = zeros_.data();
    return value;
  }

  // By default its result is like its first operand.
  int node(std::string op, std::vector<int> operands, std::optional<DType> dtype = {},
           std::optional<plugins::Shape> shape = {}) {
    const int index = static_cast<int>(graph_.nodes.size());
    const int result = static_cast<int>(graph_.values.size());
    const plugins::Value like = graph_.values[operands[0]];
    graph_.values.push_back({.dtype = dtype.value_or(like.dtype),
                             .shape = shape.value_or(like.shape),
                             .producer = index});
    for (const int operand : operands) {
      std::vector<int>& consumers = graph_.values[operand].consumers;
      if (consumers.empty() || consumers.back() != index) consumers.push_back(index);
    }
    graph_.nodes.push_back({.op = std::move(op), .operands = operands, .results = {result}});
    return result;
  }

  int layer(int x) {
    const DType dtype = graph_.values[x].dtype;
    return node("add", {node("matmul", {x, zeros(dtype, {64, 64})}), zeros(dtype, {64})});
  }

  std::vector<Step> steps(const std::vector<int>& outputs,
                          Precision precision = Precision::kFloat32,
                          const Extensions& extensions = {}) {
    graph_.outputs = outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) graph_.values[outputs[i]].output = i;
    const Kernels kernels = kernels_with(extensions);
    const std::shared_ptr<const Engine> engine(new Engine{kernels, plugins::Threads(), precision});
    return Lowering(engine, graph_).run().steps();
  }

  template <class... Arguments>
  Kinds kinds(const std::vector<int>& outputs, const Arguments&... arguments) {
    Kinds found;
    for (const Step& step : steps(outputs, arguments...)) found.push_back(step.kind);
    return found;
  }

  const plugins::Dim rows = TenonDim{0, 0};

 private:
  Graph graph_;
  const std::vector<float> zeros_ = std::vector<float>(64 * 64);
};

TEST_F(Plans, ALayerWithItsActivationAndResidualIsOneStep) {
  const int x = input(float32, {rows, 64});
  const std::vector<Step> found = steps({node("add", {node("gelu", {layer(x)}), x})});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].kind, "matmul f32");
  EXPECT_EQ(found[0].nodes, (std::vector<int>{0, 1, 2, 3}));
}

TEST_F(Plans, WorkWithoutAStageStillJoinsTheProduct) {
  EXPECT_EQ(kinds({node("tanh", {layer(input(float32, {rows, 64}))})}), Kinds{"matmul f32"});
}

TEST_F(Plans, OneChainWritesSeveralOutputs) {
  const int x = input(float32, {rows, 64}), moment = input(float32, {rows, 64});
  const int updated = node("add", {moment, node("mul", {x, x})});
  const std::vector<Step> found = steps({updated, node("sub", {x, node("tanh", {updated})})});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].buffers.size(), 4);
}

TEST_F(Plans, Float16IsWidenedOnceAndItsWeightsStayNarrow) {
  const int y = layer(node("relu", {layer(input(float16, {rows, 64}))}));
  const std::string product = "matmul f32 by narrow weights";
  EXPECT_EQ(kinds({y}), (Kinds{"convert", product, product}));
}

TEST_F(Plans, NarrowWeightsOfAFloat32ProductStayNarrow) {
  const int weights = zeros(float16, {64, 64});
  EXPECT_EQ(kinds({node("matmul_narrow", {input(float32, {rows, 64}), weights})}),
            Kinds{"matmul f32 by narrow weights"});
}

TEST_F(Plans, ActivationsStayInBfloat16BetweenProducts) {
  const int y = layer(node("gelu", {layer(input(float32, {rows, 64}))}));
  EXPECT_EQ(kinds({y}, Precision::kBfloat16, Extensions{.bfloat16 = true}),
            (Kinds{"convert", "matmul bf16", "matmul bf16"}));
}

TEST_F(Plans, Float32IsNotRoundedWithoutPermission) {
  EXPECT_EQ(kinds({layer(input(float32, {rows, 64}))}, Precision::kFloat32,
                  Extensions{.vnni = true, .bfloat16 = true}),
            Kinds{"matmul f32"});
}

TEST_F(Plans, ProductsOfOneOperandQuantiseItOnce) {
  const int x = input(float32, {rows, 64});
  const std::string product = "matmul i8 blocks by narrow weights";
  EXPECT_EQ(kinds({layer(x), layer(x)}, Precision::kInt8, Extensions{.vnni = true}),
            (Kinds{"quantise", product, product}));
}

TEST_F(Plans, BytesAreMultipliedAndRequantisedInOneStep) {
  const int sums = node("matmul_integer",
                        {input(ffi::uint8, {rows, 64}), zeros(ffi::int8, {64, 64}),
                         zeros(ffi::uint8, {}), zeros(ffi::int8, {})},
                        ffi::int32);
  const int scaled = node("mul", {node("convert", {sums}, float32), zeros(float32, {64})});
  EXPECT_EQ(kinds({node("convert", {node("round", {scaled})}, ffi::uint8)}, Precision::kFloat32,
                  Extensions{.vnni = true}),
            Kinds{"matmul u8 by i8"});
}

}  // namespace
}  // namespace tenon::cpu
