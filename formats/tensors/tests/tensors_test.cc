#include "formats/tensors/tensors.h"

#include <cmath>
#include <random>

#include "formats/mapped_file.h"
#include "formats/tensors/convert.h"
#include "formats/tensors/preview.h"
#include "formats/tests/scratch_folder.h"

namespace tenon::formats {
namespace {

using ffi::Tensor;
using namespace std::string_literals;

constexpr ffi::DType kInt4{kDLInt, 4};

std::string shown(const Tensor& tensor) {
  return ffi::describe(tensor.dtype(), tensor.shape()) + " " + preview(tensor);
}

Tensor transposed_sample() {
  static constexpr int32_t kValues[] = {1, 2, 3, 4, 5, 6};
  return Tensor::wrap(ffi::int32, {3, 2}, kValues, nullptr, {1, 3});
}

std::string with_length(const std::string& text, size_t width) {
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), width) + text;
}

std::string npy(const std::string& shape, const std::string& data = "") {
  const std::string header = "{\"shape\":" + shape + ",'fortran_order':False,'descr':'<i2'}";
  return "\x93NUMPY\1\0"s + with_length(header, 2) + data;
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"I16","shape":)" + shape + ",\"data_offsets\":" + offsets + "}";
}

std::string safetensors(const std::string& entries, const std::string& data = "") {
  return with_length("{" + entries + "}", 8) + data;
}

class TensorFiles : public ScratchFolder {
 protected:
  std::string read(const std::string& bytes, std::optional<ffi::DType> dtype = std::nullopt) {
    const auto dtype_for = [&](std::string_view, size_t) { return dtype; };
    return shown(read_tensors(file_with(bytes), dtype_for).at(0).tensor);
  }
};

TEST(Convert, NarrowsFloat64AndIntegersThatFit) {
  EXPECT_EQ(shown(convert(Tensor({0.1, -HUGE_VAL}, {2}), ffi::float32, "x")),
            "float32[2] [0.1, -inf]");
  EXPECT_EQ(shown(convert(transposed_sample(), ffi::uint8, "x")), "uint8[3, 2] [1, 4, 2, 5, 3, 6]");
  EXPECT_EQ(shown(convert(Tensor({-8, 7}, {2}), kInt4, "x")), "int4[2] [-8, 7]");
  const Tensor same({1.f}, {1});
  EXPECT_EQ(convert(same, ffi::float32, "x").data(), same.data());
}

TEST(Convert, NamesBothTypesOtherwise) {
  EXPECT_REFUSAL(convert(Tensor({1.f}, {1}), ffi::int64, "input \"ids\""),
                 "input \"ids\" must be int64, but is float32");
  EXPECT_REFUSAL(convert(Tensor({0, -1}, {2}), ffi::uint64, "x"),
                 "x must be uint64, but is int32, and its element 1 is -1");
  EXPECT_REFUSAL(convert(Tensor({UINT64_MAX}, {1}), ffi::int64, "x"), "18446744073709551615");
  EXPECT_REFUSAL(convert(Tensor({8}, {1}), kInt4, "x"), "does not fit");
  EXPECT_REFUSAL(convert(Tensor({1e300}, {1}), ffi::float32, "x"), "1e+300, which does not fit");
}

TEST(Preview, ShowsTheFirstValuesInTheFewestDigits) {
  EXPECT_EQ(preview(transposed_sample(), 3), "[1, 4, 2, ...]");
  EXPECT_EQ(preview(Tensor({true}, {})), "true");
  EXPECT_EQ(preview(Tensor::zeros(ffi::float32, {0, 3})), "[]");
  EXPECT_EQ(preview(Tensor({1.f / 3, 1e30f, NAN}, {3})), "[0.33333334, 1e+30, nan]");
  EXPECT_EQ(preview(cast(Tensor({0.1, 65504.}, {2}), ffi::float16, "x")), "[0.1, 65504]");
  EXPECT_EQ(preview(cast(Tensor({0.1, 448.}, {2}), {kDLFloat8_e4m3fn, 8}, "x")),
            "[0.1015625, 448]");
  const float parts[] = {1, -2};
  EXPECT_EQ(preview(Tensor::wrap({kDLComplex, 64}, {}, parts, nullptr)), "1-2j");
}

TEST_F(TensorFiles, InJsonTakeTheirDTypesByNameOrPosition) {
  const auto tensors = read_tensors(
      file_with(R"({"z": [1.0, 2e3], "mask": [1, 0] /* NaN " */, "a": [true, NaN]})"),
      [](std::string_view name, size_t position) {
        return name == "mask" ? ffi::boolean : position == 0 ? ffi::int16 : ffi::bfloat16;
      });
  EXPECT_EQ(tensors.at(0).name, "z");
  EXPECT_EQ(shown(tensors.at(0).tensor), "int16[2] [1, 2000]");
  EXPECT_EQ(shown(tensors.at(1).tensor), "bool[2] [true, false]");
  EXPECT_EQ(shown(tensors.at(2).tensor), "bfloat16[2] [1, nan]");
  EXPECT_EQ(read("[[1], [2.5]]"), "float64[2, 1] [1, 2.5]");
}

TEST_F(TensorFiles, InJsonAreRefusedForValuesThatWouldChange) {
  EXPECT_REFUSAL(read(R"({"x": [[1, 2], [3.5, 4]]})", ffi::int64),
                 "file\": tensor \"x\": the value 3.5 at [1][0] does not fit int64");
  EXPECT_REFUSAL(read("[-9223372036854775809]", ffi::int64), "does not fit int64");
  EXPECT_REFUSAL(read("[9007199254740993.0]", ffi::int64), "does not fit int64");
  EXPECT_REFUSAL(read("[NaN]", ffi::int32), "does not fit int32");
  EXPECT_REFUSAL(read("[2]", ffi::boolean), "does not fit bool");
  EXPECT_REFUSAL(read("[70000]", ffi::float16), "does not fit float16");
}

TEST_F(TensorFiles, InJsonAreRefusedWithThePlaceOfTheFault) {
  EXPECT_REFUSAL(read(R"({"x": [[1, 2], [3]]})"),
                 "tensor \"x\": its lists are ragged: the item at [1] has length 1");
  EXPECT_REFUSAL(read("[[1], 2]"), "[1] is a number among lists");
  EXPECT_REFUSAL(read("[1, [2]]"), "[1] is a list among numbers");
  EXPECT_REFUSAL(read("[[], [[]]]"), "ragged");
  EXPECT_REFUSAL(read("[[], [1]]"), "ragged");
  EXPECT_REFUSAL(read("[NaN, null]"), "[1] is null");
  EXPECT_REFUSAL(read(R"(["1"])"), "[0] is the string \"1\"");
  EXPECT_REFUSAL(read(R"({"x": {"data": 1}})"), "is an object");
  EXPECT_REFUSAL(read(R"({"x": 1, "x": 2})"), "tensor \"x\" occurs twice");
  EXPECT_REFUSAL(read("{\"x\": [1,\n2,]}"), "line 2, column 3");
  EXPECT_REFUSAL(read("[\0001\0]\0"s), "UTF-16");
  EXPECT_REFUSAL(read(std::string(1000000, '[')), "nest more than 64 deep");
}

TEST_F(TensorFiles, FromOtherWritersAreReadAndAligned) {
  EXPECT_EQ(read(npy("(2L,)", "\1\0\2\0"s)), "int16[2] [1, 2]");
  for (const std::string name : {"a", "ab"}) {
    const auto tensors = read_tensors(file_with(safetensors(entry(name, "[]", "[0,2]"), "\7\0"s)));
    EXPECT_EQ(shown(tensors.at(0).tensor), "int16[] 7");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensors.at(0).tensor.data()) % 2, 0);
  }
}

TEST_F(TensorFiles, WithImpossibleSizesAreRefused) {
  EXPECT_REFUSAL(read(npy("(1000000000000,)", "ab")), "needs 2000000000000 bytes, but only 2");
  EXPECT_REFUSAL(read(npy("(4294967296, 4294967296, 0)")), "too large");
  EXPECT_REFUSAL(read(npy("(-1,)")), "expected a size");
  EXPECT_REFUSAL(read("\x93NUMPY\2\0\xff\xff\xff\xff"s), "cut short within its header");
  EXPECT_REFUSAL(read(safetensors(entry("x", "[500000000000]", "[0,1000000000000]"))), "cut short");
  EXPECT_REFUSAL(read(safetensors(entry("x", "[2]", "[0,2]"), "ab")), "do not span the 4 bytes");
  EXPECT_REFUSAL(read(safetensors(entry("x", "[-1]", "[0,2]"), "ab")), "not a list of sizes");
  EXPECT_REFUSAL(
      read(safetensors(entry("x", "[]", "[0,2]") + "," + entry("y", "[]", "[0,2]"), "ab")),
      "tensor \"y\" overlaps");
  EXPECT_REFUSAL(read("1,2,3"), "not a .npy, .npz, safetensors or JSON file");
}

TEST_F(TensorFiles, AreWrittenFromAnyStridesAndDType) {
  const NamedTensor tensors[] = {{"t", transposed_sample()},
                                 {"n", convert(Tensor({-8, 7}, {2}), kInt4, "n")}};
  write_npz(path("a"), tensors);
  write_safetensors(path("b"), tensors, {{"key", "value"}});
  EXPECT_EQ(shown(read_tensors(path("a")).at(0).tensor), "int32[3, 2] [1, 4, 2, 5, 3, 6]");
  EXPECT_EQ(shown(read_tensors(path("a")).at(1).tensor), "float32[2] [-8, 7]");
  const Safetensors stored = read_safetensors(path("b"));
  EXPECT_EQ(shown(stored.tensors.at(0).tensor), "int32[3, 2] [1, 4, 2, 5, 3, 6]");
  EXPECT_EQ(shown(stored.tensors.at(1).tensor), "int8[2] [-8, 7]");
  EXPECT_EQ(stored.metadata, (Metadata{{"key", "value"}}));
}

TEST_F(TensorFiles, AreLeftAsTheyWereWhereverTheDiskFills) {
  const NamedTensor tensors[] = {{"x", transposed_sample()}};
  for (const bool npz : {true, false}) {
    const auto write = [&](rlim_t room) {
      const FileSizeLimit limit(room);
      npz ? write_npz(path("file"), tensors) : write_safetensors(path("file"), tensors);
    };
    write(1000);
    const size_t size = std::filesystem::file_size(path("file"));
    file_with("old");
    for (size_t room = 0; room < size; ++room) EXPECT_REFUSAL(write(room), "File too large");
    EXPECT_EQ(MappedFile::open(path("file"))->bytes(), "old");
    EXPECT_EQ(file_count(), 1);
  }
}

TEST_F(TensorFiles, AreNotWrittenWithNamesThatWouldBeLost) {
  const auto named = [](const std::string& name, size_t count = 1) {
    return std::vector<NamedTensor>(count, {name, transposed_sample()});
  };
  EXPECT_REFUSAL(write_npz(path("a"), named("x", 2)), "occurs twice");
  EXPECT_REFUSAL(write_npz(path("a"), named("x\0y"s)), "cannot hold its name");
  EXPECT_REFUSAL(write_safetensors(path("a"), named("__metadata__")), "reserves");
  EXPECT_REFUSAL(write_safetensors(path("a"), named("\xff")), "UTF-8");
  EXPECT_EQ(file_count(), 0);
}

TEST_F(TensorFiles, DamagedAtRandomAreReadOrRefusedByName) {
  const NamedTensor tensors[] = {{"x", transposed_sample()}, {"y", Tensor({1.5}, {})}};
  write_npz(path("a"), tensors);
  write_safetensors(path("b"), tensors, {{"k", "v"}});
  const std::string intact[] = {std::string(MappedFile::open(path("a"))->bytes()),
                                std::string(MappedFile::open(path("b"))->bytes()),
                                npy("(2, 1)", "abcd"),
                                R"({"x": [[NaN, 2], [-Infinity, 1e3]], /* */ "y\"": true})"};
  std::mt19937 random(0);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::string bytes = intact[attempt % 4];
    bytes[random() % bytes.size()] = random() % 2 ? random() : bytes[random() % bytes.size()];
    if (random() % 4 == 0) bytes.resize(random() % bytes.size());
    const std::string file = file_with(bytes);
    const std::string outcome = refusal_of([&] {
      for (const NamedTensor& named : read_tensors(file)) preview(named.tensor, 100);
    });
    ASSERT_TRUE(outcome == "(not refused)" || outcome.find(file) != std::string::npos) << outcome;
  }
}

}  // namespace
}  // namespace tenon::formats
