#include <algorithm>
#include <cmath>
#include <concepts>
#include <utility>

#include "backends/reference/arithmetic.h"
#include "backends/reference/kernels.h"

namespace tenon::reference {
namespace {

// An operation is defined for the wide types that its lambda accepts.
using std::floating_point;
using std::integral;

constexpr auto subtract = []<class Wide>(Wide a, Wide b) -> Wide {
  return Wrapping<Wide>(a) - Wrapping<Wide>(b);
};
constexpr auto negate = []<class Wide>(Wide x) -> Wide { return -Wrapping<Wide>(x); };
constexpr auto magnitude = []<class Wide>(Wide x) {
  if constexpr (floating_point<Wide>) return std::fabs(x);
  return std::is_unsigned_v<Wide> || x > 0 ? x : negate(x);
};
constexpr auto sign = []<class Wide>(Wide x) -> Wide {
  return x != x || x == 0 ? x : x > 0 ? 1 : -1;
};

constexpr auto floor = [](floating_point auto x) { return std::floor(x); };
constexpr auto ceil = [](floating_point auto x) { return std::ceil(x); };
constexpr auto round = [](floating_point auto x) { return std::nearbyint(x); };
constexpr auto sqrt = [](floating_point auto x) { return std::sqrt(x); };
constexpr auto exp = [](floating_point auto x) { return std::exp(x); };
constexpr auto expm1 = [](floating_point auto x) { return std::expm1(x); };
constexpr auto log = [](floating_point auto x) { return std::log(x); };
constexpr auto log1p = [](floating_point auto x) { return std::log1p(x); };
constexpr auto sin = [](floating_point auto x) { return std::sin(x); };
constexpr auto cos = [](floating_point auto x) { return std::cos(x); };
constexpr auto tanh = [](floating_point auto x) { return std::tanh(x); };
constexpr auto erf = [](floating_point auto x) { return std::erf(x); };
constexpr auto atan2 = [](floating_point auto a, auto b) { return std::atan2(a, b); };

// The hardware traps on the lowest integer divided by -1, so that divisor is taken apart.
template <class Wide>
bool divides_by_minus_one(Wide divisor) {
  if (divisor == 0) throw Error("ValueError", "an integer was divided by zero");
  return std::is_signed_v<Wide> && divisor == Wide(-1);
}

constexpr auto divide = []<class Wide>(Wide a, Wide b) -> Wide {
  if constexpr (integral<Wide>) {
    if (divides_by_minus_one(b)) return negate(a);
  }
  return a / b;
};

constexpr auto remainder = []<class Wide>(Wide a, Wide b) -> Wide {
  if constexpr (integral<Wide>) {
    return divides_by_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

constexpr auto power = []<class Wide>(Wide base, Wide exponent) -> Wide {
  if constexpr (integral<Wide>) {
    if (std::cmp_less(exponent, 0) && magnitude(base) != 1) return 0;
    Wide product = 1;
    for (uint64_t rest = exponent; rest != 0; rest /= 2, base = multiply(base, base)) {
      if (rest % 2) product = multiply(product, base);
    }
    return product;
  } else {
    return std::pow(base, exponent);
  }
};

constexpr auto logical_not = [](integral auto x) { return x == 0; };
constexpr auto bitwise_not = [](integral auto x) { return ~x; };
constexpr auto bitwise_and = [](integral auto a, auto b) { return a & b; };
constexpr auto bitwise_or = [](integral auto a, auto b) { return a | b; };
constexpr auto bitwise_xor = [](integral auto a, auto b) { return a ^ b; };

// A count between the dtype's width and 64 needs no case: narrowing drops what it leaves.
constexpr auto shift_left = []<integral Wide>(Wide a, Wide count) -> Wide {
  return uint64_t(count) < 64 ? uint64_t(a) << count : 0;
};
constexpr auto shift_right = []<integral Wide>(Wide a, Wide count) -> Wide {
  return uint64_t(count) < 64 ? a >> count : a >> 63 >> 1;
};

constexpr auto equal = [](auto a, auto b) { return a == b; };
constexpr auto less = [](auto a, auto b) { return a < b; };
constexpr auto less_equal = [](auto a, auto b) { return a <= b; };

// `apply` leaves its results in place of the first operand. A unary one ignores the second.
template <class Wide>
void map(const KernelCall& call, void (*apply)(Wide* a, const Wide* b, int64_t count)) {
  const bool binary = call.operand_count() == 2;
  const View a = call.operand(0), b = call.operand(binary), result = call.result();
  for_each_row(result.shape, {a, b, result}, [&](const Rows& rows, int64_t length) {
    Wide first[kChunk], second[kChunk];
    for (int64_t start = 0; start < length; start += kChunk) {
      const int64_t count = std::min(kChunk, length - start);
      load(a.dtype, rows[0].from(start), first, count);
      if (binary) load(b.dtype, rows[1].from(start), second, count);
      apply(first, second, count);
      store(first, result.dtype, rows[2].from(start), count);
    }
  });
}

[[noreturn]] void refuse_dtype(const KernelCall& call) {
  throw Error("TypeError",
              call.node().op + " is not defined for " + call.operand(0).dtype().name());
}

template <const auto& kOperation>
void elementwise(const KernelCall& call) {
  with_wide_type(call.operand(0).dtype(), [&]<class Wide>(Wide) {
    if constexpr (std::is_invocable_v<decltype(kOperation), Wide>) {
      map<Wide>(call, [](Wide* x, const Wide*, int64_t count) {
        for (int64_t i = 0; i < count; ++i) x[i] = kOperation(x[i]);
      });
    } else if constexpr (std::is_invocable_v<decltype(kOperation), Wide, Wide>) {
      map<Wide>(call, [](Wide* a, const Wide* b, int64_t count) {
        for (int64_t i = 0; i < count; ++i) a[i] = kOperation(a[i], b[i]);
      });
    } else {
      refuse_dtype(call);
    }
  });
}

void run_not(const KernelCall& call) {
  if (call.operand(0).dtype() == ffi::boolean) return elementwise<logical_not>(call);
  elementwise<bitwise_not>(call);
}

void run_convert(const KernelCall& call) { convert(call.operand(0), call.result()); }

void run_bitcast(const KernelCall& call) {
  View x = call.operand(0), result = call.result();
  if (x.dtype.bits >= 8) return copy(x, result);
  // The spare bits of the byte follow the new dtype.
  x.dtype.code = kDLUInt;
  if (result.dtype.code != kDLInt) result.dtype.code = kDLUInt;
  convert(x, result);
}

void run_select(const KernelCall& call) {
  const View result = call.result();
  const size_t width = ffi::size_of(result.dtype);
  for_each_row(result.shape, {call.operand(0), call.operand(1), call.operand(2), result},
               [&](const Rows& rows, int64_t length) {
                 for (int64_t i = 0; i < length; ++i) {
                   copy_row(rows[*rows[0].at(i) ? 1 : 2].from(i), {rows[3].at(i), 0}, 1, width);
                 }
               });
}

}  // namespace

std::vector<Kernel> elementwise_kernels() {
  return {
      {"neg", elementwise<negate>},
      {"abs", elementwise<magnitude>},
      {"sign", elementwise<sign>},
      {"floor", elementwise<floor>},
      {"ceil", elementwise<ceil>},
      {"round", elementwise<round>},
      {"sqrt", elementwise<sqrt>},
      {"exp", elementwise<exp>},
      {"expm1", elementwise<expm1>},
      {"log", elementwise<log>},
      {"log1p", elementwise<log1p>},
      {"sin", elementwise<sin>},
      {"cos", elementwise<cos>},
      {"tanh", elementwise<tanh>},
      {"erf", elementwise<erf>},
      {"not", run_not},
      {"convert", run_convert},
      {"bitcast", run_bitcast},
      {"add", elementwise<add>},
      {"sub", elementwise<subtract>},
      {"mul", elementwise<multiply>},
      {"div", elementwise<divide>},
      {"rem", elementwise<remainder>},
      {"pow", elementwise<power>},
      {"atan2", elementwise<atan2>},
      {"max", elementwise<maximum>},
      {"min", elementwise<minimum>},
      {"and", elementwise<bitwise_and>},
      {"or", elementwise<bitwise_or>},
      {"xor", elementwise<bitwise_xor>},
      {"shift_left", elementwise<shift_left>},
      {"shift_right", elementwise<shift_right>},
      {"equal", elementwise<equal>},
      {"less", elementwise<less>},
      {"less_equal", elementwise<less_equal>},
      {"select", run_select},
  };
}

}  // namespace tenon::reference
