#include "tenon/ffi/tensor.h"

#include <vector>

#include "ffi/tests/expect_error.h"
#include "tenon/ffi/value.h"

namespace tenon::ffi {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class T>
std::vector<T> elements(TensorView tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

TEST(Tensor, IsDenseAndAlignedAtEverySize) {
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{}, {0}, {3}, {2, 0, 5}, {9, 7}}) {
    const Tensor tensor = Tensor::zeros(float16, shape);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0);
    EXPECT_TRUE(tensor.is_dense());
    EXPECT_EQ(tensor.bytes(), 2 * tensor.size());
  }
  const Tensor tensor = Tensor::empty(int8, {2, 3, 4});
  EXPECT_EQ(std::vector(tensor.strides().begin(), tensor.strides().end()),
            (std::vector<int64_t>{12, 4, 1}));
}

TEST(Tensor, RefusesImpossibleSizes) {
  EXPECT_EQ(FAILURE(Tensor::empty(float32, {2, -1})),
            "ValueError: a tensor of float32[2, -1] has a size that is negative or too large");
  EXPECT_THAT(FAILURE(Tensor::empty(float32, {1L << 31, 1L << 31})), HasSubstr("too large"));
  EXPECT_THAT(FAILURE(Tensor::empty(int8, {0, 1L << 40, 1L << 40})), HasSubstr("too large"));
  EXPECT_THAT(FAILURE(Tensor::empty(int8, {INT64_MAX})), HasSubstr("MemoryError"));
  EXPECT_EQ(FAILURE(Tensor({1, 2, 3}, {2, 2})),
            "ValueError: a tensor of int32[2, 2] cannot be made of 3 values");
}

TEST(Tensor, ChecksHowItsValuesAreRead) {
  int data[4] = {};
  EXPECT_EQ(FAILURE(Tensor({1.f}, {}).values<int>()),
            "TypeError: a tensor of float32[] cannot be read as int32");
  EXPECT_THAT(FAILURE(Tensor::wrap(int32, {2}, data, nullptr, {2}).values<int>()),
              HasSubstr("is not dense"));
  EXPECT_THAT(FAILURE(Tensor::wrap(int32, {2}, data, nullptr, {}, {kDLCUDA, 0}).values<int>()),
              HasSubstr("cannot address"));
}

TEST(Tensor, CopiesAnyStrides) {
  int data[] = {0, 1, 2, 3, 4, 5};
  const auto copy = [&](int first, Extents shape, Extents strides) {
    return elements<int>(Tensor::copy_of(Tensor::wrap(int32, shape, data + first, {}, strides)));
  };
  EXPECT_THAT(copy(0, {3, 2}, {1, 3}), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(copy(1, {2, 2}, {3, 1}), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(copy(5, {3}, {-2}), ElementsAre(5, 3, 1));
  EXPECT_THAT(copy(0, {2, 1, 2}, {0, 9, 1}), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(copy(4, {}, {}), ElementsAre(4));
  EXPECT_THAT(copy(0, {0, 2}, {1, 3}), ElementsAre());
}

TEST(Tensor, KeepsItsOwnerThroughViewsAndDLPack) {
  auto owner = std::make_shared<const std::vector<float>>(std::vector{1.f, 2.f});
  DLManagedTensorVersioned* managed =
      Tensor::wrap(float32, {2}, owner->data(), owner).reshaped({1, 2}).to_dlpack();
  EXPECT_EQ(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  Tensor back = Tensor::from_dlpack(managed);
  EXPECT_EQ(back.data(), owner->data());
  EXPECT_TRUE(back.is_read_only());
  EXPECT_EQ(owner.use_count(), 2);
  back = {};
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Tensor, ReleasesADLPackTensorThatItRefuses) {
  const Tensor source = Tensor::zeros({kDLInt, 4}, {2});
  DLManagedTensorVersioned* newer = source.to_dlpack();
  DLManagedTensorVersioned* packed = source.to_dlpack();
  DLManagedTensorVersioned* negative = source.reshaped({2}).to_dlpack();
  newer->version.major = 2;
  packed->flags = 0;
  negative->dl_tensor.ndim = -1;
  EXPECT_THAT(FAILURE(Tensor::from_dlpack(newer)), HasSubstr("version 2, but 1 is needed"));
  EXPECT_THAT(FAILURE(Tensor::from_dlpack(packed)), HasSubstr("one to a byte"));
  EXPECT_THAT(FAILURE(Tensor::from_dlpack(negative)), HasSubstr("negative"));
  EXPECT_EQ(source.use_count(), 1);
}

TEST(Tensor, IsReadAlikeWhetherBorrowedOrOwned) {
  int data[] = {7, 8, 9};
  int64_t shape[] = {2};
  const DLTensor borrowed{data, cpu, 1, int32, shape, nullptr, sizeof(int)};
  const Value owned = ValueView(borrowed);
  EXPECT_THAT(elements<int>(ValueView(borrowed).as<TensorView>()), ElementsAre(8, 9));
  EXPECT_EQ(ValueView(&borrowed).as<int*>(), data + 1);
  data[1] = 0;
  EXPECT_THAT(elements<int>(owned.as<TensorView>()), ElementsAre(8, 9));
  EXPECT_THAT(FAILURE(ValueView(borrowed).as<Tensor>()), HasSubstr("or take a TensorView"));
}

TEST(Tensor, StandsForAPointerOnlyWhereThatIsSafe) {
  const float fixed[2] = {};
  const Value read_only = Tensor::wrap(float32, {2}, fixed, nullptr);
  EXPECT_EQ(read_only.as<const float*>(), fixed);
  EXPECT_THAT(FAILURE(read_only.as<float*>()), HasSubstr("a tensor of float32 that is read-only"));
  EXPECT_FALSE(read_only.is<const int*>());
  EXPECT_FALSE(Value(Tensor::wrap(float32, {2}, fixed, nullptr, {0})).is<const float*>());
}

}  // namespace
}  // namespace tenon::ffi
