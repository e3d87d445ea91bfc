// Expected values are worked out from the vocabulary, or are NumPy's.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <limits>
#include <numeric>

#include "tenon/ffi/tensor.h"
#include "tenon/plugins/loader.h"
#include "tenon/plugins/vocabulary.h"

namespace tenon::reference {
namespace {

using ffi::DType;
using ffi::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;
using Integers = std::vector<int64_t>;

constexpr float kNan = NAN, kInfinity = INFINITY;
constexpr int64_t kLowest = INT64_MIN, kHighest = INT64_MAX;
constexpr DType int4{kDLInt, 4}, uint4{kDLUInt, 4}, float8{kDLFloat8_e4m3fn, 8};

struct Attribute {
  const char* name;
  Integers integers;
  const char* text = nullptr;
};

// Compiles and calls one node. A size of -1 depends on data, and a void dtype means no result.
class OneNode {
 public:
  OneNode(const char* op, std::vector<Tensor> operands, const std::vector<Attribute>& attributes)
      : op_(op), operands_(std::move(operands)) {
    for (const Tensor& operand : operands_) add_value(operand.dtype(), operand.shape());
    for (const Attribute& attribute : attributes) add_attribute(attribute);
  }

  Tensor run(DType dtype, Integers shape) {
    if (dtype.bits) add_value(dtype, shape);
    const TenonValue function = compile(dtype.bits != 0);
    struct Host : TenonLaunch {
      DLTensor output;
      Tensor result;
      mutable std::vector<char> scratch;
    } host{{sizeof(TenonLaunch)}, {nullptr, ffi::cpu, int(shape.size()), dtype, shape.data()}};
    host.workspace = [](const TenonLaunch* call, uint64_t bytes, TenonPlace* place, TenonValue*) {
      std::vector<char>& scratch = static_cast<const Host&>(*call).scratch;
      scratch.resize(bytes);
      *place = {scratch.data(), 0};
      return 0;
    };
    host.allocate_output = [](const TenonLaunch* call, int32_t, const int64_t* sizes, TenonValue*) {
      auto& self = const_cast<Host&>(static_cast<const Host&>(*call));
      self.result = Tensor::empty(self.output.dtype, std::span(sizes, self.output.ndim));
      self.output = self.result.dl_tensor();
      return 0;
    };
    if (dtype.bits && shape != Integers{-1}) host.allocate_output(&host, 0, shape.data(), nullptr);
    std::vector<TenonValue> arguments{tenon_pointer(&host)};
    for (const Tensor& x : operands_) arguments.push_back(tenon_tensor_view(&x.dl_tensor()));
    if (dtype.bits) arguments.push_back(tenon_tensor_view(&host.output));
    TenonValue error;
    const int status = tenon_call(&function, arguments.data(), arguments.size(), &error);
    tenon_object_release(function.as.object);
    if (status != 0) throw ffi::Error::adopt(error);
    return host.result;
  }

  static const TenonPlugin& plugin() {
    static const TenonPlugin found = plugins::discover().at("reference").plugin;
    return found;
  }

  TenonValue compile(int results) {
    const int count = operands_.size();
    std::vector<int32_t> ids(count + 1), effects(count + 1);
    std::iota(ids.begin(), ids.end(), 0);
    const TenonNode node{sizeof node,
                         op_,
                         "",
                         count,
                         results,
                         int(attributes_.size()),
                         1,
                         ids.data(),
                         effects.data(),
                         &ids[count],
                         attributes_.data()};
    const TenonNode* nodes = &node;
    const TenonGraph graph{sizeof graph,   count + results, 1,          count,      results,
                           values_.data(), &nodes,          ids.data(), &ids[count]};
    static void* context = nullptr;
    TenonValue error;
    TenonRegion region{sizeof region};
    if ((!context && plugin().open(0, nullptr, 0, &context, &error) != 0) ||
        plugin().compile(context, &graph, &region, &error) != 0) {
      throw ffi::Error::adopt(error);
    }
    return region.function;
  }

 private:
  const TenonDim* dims(std::span<const int64_t> sizes) {
    std::vector<TenonDim>& kept = dims_.emplace_back();
    for (const int64_t size : sizes) kept.push_back({size, -1});
    return kept.data();
  }

  void add_value(DType dtype, std::span<const int64_t> shape) {
    infos_.push_back({sizeof(TenonTensorInfo), dtype, int(shape.size()), dims(shape)});
    values_.push_back(&infos_.back());
  }

  void add_attribute(const Attribute& from) {
    const std::string_view name = from.name;
    const bool single = name == "axis" || name == "groups" || name == "descending";
    const int kind = from.text ? TENON_ATTRIBUTE_TEXT
                     : single  ? TENON_ATTRIBUTE_INTEGER
                               : TENON_ATTRIBUTE_INTEGERS;
    kept_attributes_.push_back({sizeof(TenonAttribute), from.name, kind, int(from.integers.size()),
                                dims(from.integers), nullptr, from.text});
    attributes_.push_back(&kept_attributes_.back());
  }

  const char* op_;
  std::vector<Tensor> operands_;
  std::deque<std::vector<TenonDim>> dims_;
  std::deque<TenonTensorInfo> infos_;
  std::deque<TenonAttribute> kept_attributes_;
  std::vector<const TenonTensorInfo*> values_;
  std::vector<const TenonAttribute*> attributes_;
};

template <class T>
Tensor tensor(std::initializer_list<T> values, Integers shape = {}) {
  return Tensor(values, shape.empty() ? Integers{std::ssize(values)} : shape);
}

Tensor counting(const Integers& shape) {
  const Tensor x = Tensor::empty(ffi::float32, shape);
  std::iota(x.values<float>().begin(), x.values<float>().end(), 0);
  return x;
}

Tensor view(const Tensor& x, int64_t offset, const Integers& shape, const Integers& strides) {
  return Tensor::wrap(x.dtype(), shape, static_cast<float*>(x.data()) + offset,
                      std::make_shared<Tensor>(x), strides);
}

template <class T>
std::vector<T> run(const char* op, std::vector<Tensor> operands, Integers shape,
                   const std::vector<Attribute>& attributes = {}) {
  const Tensor result = OneNode(op, operands, attributes).run(ffi::dtype_of<T>, shape);
  return {result.values<T>().begin(), result.values<T>().end()};
}

template <class T, class Result = T>
std::vector<Result> binary(const char* op, std::initializer_list<T> a, std::initializer_list<T> b) {
  return run<Result>(op, {tensor(a), tensor(b)}, {std::ssize(a)});
}

Tensor cast(const Tensor& x, DType dtype, const char* op = "convert") {
  return OneNode(op, {x}, {}).run(dtype, {x.shape().begin(), x.shape().end()});
}

template <class T>
std::vector<T> as(const Tensor& x) {
  return run<T>("convert", {x}, {x.shape().begin(), x.shape().end()});
}

TEST(Reference, HasEveryPrimitiveAndNoComposite) {
  const auto compiles = [](const plugins::Word& word) {
    try {
      tenon_object_release(OneNode(word.name.data(), {}, {}).compile(0).as.object);
    } catch (const ffi::Error&) {
      return false;
    }
    return true;
  };
  for (const auto& word : plugins::kPrimitives) EXPECT_TRUE(compiles(word)) << word.name;
  for (const auto& word : plugins::kComposites) EXPECT_FALSE(compiles(word)) << word.name;
}

TEST(Reference, IntegersWrapAndAreExact) {
  EXPECT_THAT(binary<int64_t>("add", {kHighest, kHighest - 2}, {1, 1}),
              ElementsAre(kLowest, kHighest - 1));
  EXPECT_THAT(binary<int64_t>("div", {kLowest, -7}, {-1, 2}), ElementsAre(kLowest, -3));
  EXPECT_THAT(binary<int32_t>("div", {INT32_MIN}, {-1}), ElementsAre(INT32_MIN));
  EXPECT_THAT(binary<int64_t>("rem", {kLowest, -7}, {-1, 2}), ElementsAre(0, -1));
  EXPECT_THAT(binary<uint64_t>("div", {UINT64_MAX, 5}, {UINT64_MAX, UINT64_MAX}),
              ElementsAre(1, 0));
  EXPECT_THAT(binary<int64_t>("pow", {3, -1, 2, 0}, {39, -3, -1, 0}),
              ElementsAre(4052555153018976267, -1, 0, 1));
  EXPECT_THAT(binary<int8_t>("shift_left", {1, 1, 1}, {7, 8, -1}), ElementsAre(-128, 0, 0));
  EXPECT_THAT(binary<int8_t>("shift_right", {-8, -8, 8}, {1, 100, -1}), ElementsAre(-4, -1, 0));
  EXPECT_THAT(run<uint8_t>("abs", {tensor<uint8_t>({200})}, {1}), ElementsAre(200));
  EXPECT_THAT([] { binary<int32_t>("rem", {1}, {0}); },
              ThrowsMessage<ffi::Error>(HasSubstr("zero")));
}

TEST(Reference, NanSpreadsAndSortsLast) {
  EXPECT_THAT(binary<float>("max", {kNan, 1, 1}, {1, kNan, 2}), ElementsAre(IsNan(), IsNan(), 2));
  const Tensor x = tensor<float>({1, kNan, 3, 1, kNan});
  EXPECT_THAT(run<float>("reduce_min", {x}, {1}), ElementsAre(IsNan()));
  EXPECT_THAT(run<int64_t>("argmin", {x}, {1}, {{"axis", {0}}}), ElementsAre(1));
  EXPECT_THAT(run<int64_t>("argsort", {x}, {5}, {{"axis", {0}}, {"descending", {0}}}),
              ElementsAre(0, 3, 2, 1, 4));
  EXPECT_THAT(run<int64_t>("argsort", {x}, {5}, {{"axis", {0}}, {"descending", {1}}}),
              ElementsAre(1, 4, 2, 0, 3));
}

TEST(Reference, ConversionsSaturateWrapOrRoundOnce) {
  EXPECT_THAT(as<int64_t>(tensor<float>({kNan, kInfinity, -1e30, 0x1p63, -2.9})),
              ElementsAre(0, kHighest, kLowest, kHighest, -2));
  EXPECT_THAT(as<uint8_t>(tensor<float>({-1, 300, 7.9})), ElementsAre(0, 255, 7));
  EXPECT_THAT(as<bool>(tensor<float>({0, kNan, 0.1})), ElementsAre(false, true, true));
  EXPECT_THAT(as<int32_t>(cast(tensor<int32_t>({7, 8, -9}), int4)), ElementsAre(7, -8, 7));
  EXPECT_THAT(as<int32_t>(cast(tensor<float>({9, -9}), int4)), ElementsAre(7, -8));
  EXPECT_THAT(as<int32_t>(cast(cast(tensor<int32_t>({-1}), int4), uint4, "bitcast")),
              ElementsAre(15));
  EXPECT_THAT(as<float>(cast(tensor<float>({2049, 1e5}), ffi::float16)),
              ElementsAre(2048, kInfinity));
  EXPECT_THAT(as<float>(tensor<int64_t>({(1LL << 60) + (1LL << 36) + 1})),
              ElementsAre(0x1.000002p60));
  EXPECT_THAT(run<bool>("not", {tensor({true, false})}, {2}), ElementsAre(false, true));
}

TEST(Reference, EmptyReductionsGiveTheIdentity) {
  EXPECT_THAT(run<float>("reduce_max", {counting({2, 0})}, {2, 1}),
              ElementsAre(-kInfinity, -kInfinity));
  EXPECT_THAT(run<int8_t>("reduce_min", {Tensor::empty(ffi::int8, {0})}, {1}), ElementsAre(127));
  EXPECT_THAT(as<float>(OneNode("reduce_max", {Tensor::empty(float8, {0})}, {}).run(float8, {1})),
              ElementsAre(-448));
  EXPECT_THAT(run<float>("matmul", {counting({1, 0}), counting({0, 2})}, {1, 2}),
              ElementsAre(0, 0));
}

TEST(Reference, SumsAccumulateInDouble) {
  const Tensor x = tensor<float>({1e8, 1, -1e8});
  EXPECT_THAT(run<float>("reduce_sum", {x}, {1}), ElementsAre(1));
  EXPECT_THAT(run<float>("cumsum", {x}, {3}, {{"axis", {0}}}), ElementsAre(1e8, 1e8, 1));
}

TEST(Reference, OperandsHaveAnyStrides) {
  const Tensor backwards = view(counting({6}), 5, {2, 3}, {-1, -2});
  EXPECT_THAT(run<float>("reshape", {backwards}, {6}), ElementsAre(5, 3, 1, 4, 2, 0));
  EXPECT_THAT(run<float>("sub", {backwards, counting({2, 1})}, {2, 3}),
              ElementsAre(5, 3, 1, 3, 1, -1));
  EXPECT_THAT(run<float>("reduce_sum", {backwards}, {1, 3}), ElementsAre(9, 5, 1));
  EXPECT_THAT(run<float>("select", {tensor({true, false, true}), backwards, counting({})}, {2, 3}),
              ElementsAre(5, 0, 1, 4, 0, 0));
}

TEST(Reference, MovesElements) {
  const auto turned =
      run<float>("transpose", {counting({70, 50})}, {50, 70}, {{"permutation", {1, 0}}});
  for (int i = 0; i < 50 * 70; ++i) ASSERT_EQ(turned[i], i % 70 * 50 + i / 70);
  EXPECT_THAT(run<float>("slice", {counting({2, 4})}, {1, 2},
                         {{"starts", {1, 3}}, {"steps", {kHighest, -2}}}),
              ElementsAre(7, 5));
  EXPECT_THAT(run<float>("concat", {counting({2, 1}), counting({2, 0}), counting({2, 2})}, {2, 3},
                         {{"axis", {1}}}),
              ElementsAre(0, 0, 1, 1, 2, 3));
  EXPECT_THAT(run<float>("pad", {counting({2}), tensor<float>({9}).reshaped({})}, {6},
                         {{"low", {1}}, {"interior", {2}}}),
              ElementsAre(9, 0, 9, 9, 1, 9));
  EXPECT_THAT(run<int64_t>("nonzero", {tensor({false, true, true, false}, {2, 2})}, {-1}),
              ElementsAre(1, 2));
}

TEST(Reference, IndicesBroadcastAndCountFromTheEnd) {
  const Tensor rows = tensor<int64_t>({0, -1}, {2, 1}), columns = tensor<int32_t>({2, 0});
  EXPECT_THAT(
      run<float>("gather", {counting({2, 2, 3}), rows, columns}, {2, 2, 2}, {{"axis", {1}}}),
      ElementsAre(2, 0, 5, 3, 8, 6, 11, 9));
  EXPECT_THAT(run<float>("gather", {counting({3, 2}), columns}, {2, 2}, {{"axis", {0}}}),
              ElementsAre(4, 5, 0, 1));
  const std::vector operands{counting({3}), tensor<float>({10, 20}), tensor<int64_t>({1, -2})};
  EXPECT_THAT(run<float>("scatter", operands, {3}, {{"axis", {0}}, {"combine", {}, "add"}}),
              ElementsAre(0, 31, 2));
  EXPECT_THAT(run<float>("scatter", operands, {3}, {{"axis", {0}}, {"combine", {}, "replace"}}),
              ElementsAre(0, 20, 2));
}

TEST(Reference, StoreWritesInPlaceOrNotAtAll) {
  const Tensor x = counting({4}), odd = view(x, 1, {2}, {2}), ten = tensor<float>({10});
  const std::vector<Attribute> attributes{{"axis", {0}}, {"combine", {}, "mul"}};
  OneNode("store", {odd, ten}, attributes).run({}, {});
  EXPECT_THAT(
      [&] {
        OneNode("store", {x, ten, tensor<int64_t>({2, kLowest})}, attributes).run({}, {});
      },
      ThrowsMessage<ffi::Error>(HasSubstr("out of range for axis 0 of size 4")));
  EXPECT_THAT(as<float>(x), ElementsAre(0, 10, 2, 30));
}

TEST(Reference, MultipliesAndSlidesWindows) {
  EXPECT_THAT(run<float>("matmul", {counting({2, 1, 2}), counting({2, 3})}, {2, 1, 3}),
              ElementsAre(3, 4, 5, 9, 14, 19));
  EXPECT_THAT(
      run<float>("conv", {counting({1, 2, 4}), tensor<float>({1, 10, 2, 20}, {2, 1, 2})}, {1, 2, 2},
                 {{"strides", {2}}, {"dilations", {2}}, {"low", {1}}, {"groups", {2}}}),
      ElementsAre(10, 31, 100, 150));
  EXPECT_THAT(run<float>("pool", {tensor<float>({-1, -2, -3, -4}, {2, 2})}, {2, 1},
                         {{"window", {2, 2}},
                          {"strides", {2, 2}},
                          {"dilations", {1, 1}},
                          {"low", {1, 0}},
                          {"combine", {}, "max"}}),
              ElementsAre(-1, -3));
}

}  // namespace
}  // namespace tenon::reference
