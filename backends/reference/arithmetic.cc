#include "backends/reference/arithmetic.h"

#include <algorithm>

namespace tenon::reference {
namespace {

template <class Wide>
void accumulate_chunk(Combine how, const Wide* from, Row into, int64_t length) {
  const auto run = [&](auto combine) {
    for (int64_t i = 0; i < length; ++i) into.get<Wide>(i) = combine(into.get<Wide>(i), from[i]);
  };
  switch (how) {
    case Combine::kAdd:
      return run(add);
    case Combine::kMultiply:
      return run(multiply);
    case Combine::kMax:
      return run(maximum);
    case Combine::kMin:
      return run(minimum);
  }
}

}  // namespace

Combine combine_named(std::string_view name) {
  if (name == "add") return Combine::kAdd;
  if (name == "mul") return Combine::kMultiply;
  if (name == "max") return Combine::kMax;
  if (name == "min") return Combine::kMin;
  throw Error("ValueError", "there is no way to combine called \"" + std::string(name) + "\"");
}

void accumulate_row(Combine how, DType dtype, Row from, Row into, int64_t length) {
  with_wide_type(dtype, [&]<class Wide>(Wide) {
    Wide chunk[kChunk];
    for (int64_t start = 0; start < length; start += kChunk) {
      const int64_t count = std::min(kChunk, length - start);
      load(dtype, from.from(start), chunk, count);
      accumulate_chunk(how, chunk, into.from(start), count);
    }
  });
}

void accumulate(Combine how, const View& from, const View& into) {
  for_each_row(from.shape, {from, into}, [&](const Rows& rows, int64_t length) {
    accumulate_row(how, from.dtype, rows[0], rows[1], length);
  });
}

}  // namespace tenon::reference
