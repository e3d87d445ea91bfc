// Random numbers that are a function of a key, for use inside `jit` and `trace`. A key is a
// uint32[2]. It gives the same numbers each time, on every backend and under `vmap`, so split it
// for each use. The generator is Threefry-2x32, which is not for cryptography.
#pragma once

#include "tenon/sdk/functions.h"

namespace tenon::random {

// The only one of these that also works outside a traced function.
Tensor key(uint64_t seed);
// `count` new keys, as uint32[count, 2].
Array split(const Array& key, const Dim& count = 2);
// A new key for each value of an integer scalar, such as the number of a step.
Array fold_in(const Array& key, const Array& data);

Array bits(const Array& key, const Shape& shape);  // Of uint32.
// From 0 up to, but not with, 1.
Array uniform(const Array& key, const Shape& shape, DType dtype = float32);
// Of mean 0 and variance 1.
Array normal(const Array& key, const Shape& shape, DType dtype = float32);
// The same, given that it lies between the bounds.
Array truncated_normal(const Array& key, const Array& lower, const Array& upper, const Shape& shape,
                       DType dtype = float32);
Array gumbel(const Array& key, const Shape& shape, DType dtype = float32);
// True with this chance.
Array bernoulli(const Array& key, const Array& chance, const Shape& shape);
// An int64 from `low` up to, but not with, `high`. It is `low` if there is none.
Array randint(const Array& key, const Shape& shape, const Array& low, const Array& high);
// A position on the axis, drawn by the softmax of the logits.
Array categorical(const Array& key, const Array& logits, int64_t axis = -1);
// 0, 1, ... count - 1 in a random order.
Array permutation(const Array& key, const Dim& count);

}  // namespace tenon::random
