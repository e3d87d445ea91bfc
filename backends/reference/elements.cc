#include "backends/reference/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "tenon/plugins/narrow_floats.h"

namespace tenon::reference {
namespace {

// Each format says how an element is stored, widened, and made from a wide value.

struct Bool {
  using Stored = uint8_t;
  static uint64_t widen(Stored x) { return x != 0; }
  static Stored narrow(auto x) { return x != 0; }
  static Stored extreme(bool highest) { return highest; }
};

// One that is narrower than a byte is read from the low bits, and written with its sign extended.
template <class Integer, int kBits = 8 * sizeof(Integer)>
struct Whole {
  using Stored = Integer;
  using Wide = std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>;
  static constexpr int kSpare = 64 - kBits;

  static Wide widen(Stored x) { return wrap(x); }
  static Stored narrow(std::integral auto x) { return wrap(x); }
  static Stored narrow(double x) {
    if (std::isnan(x)) return 0;
    if (x <= static_cast<double>(extreme(false))) return extreme(false);
    return x >= static_cast<double>(extreme(true)) ? extreme(true) : static_cast<Stored>(x);
  }
  static Stored extreme(bool highest) {
    return (highest ? std::numeric_limits<Wide>::max() : std::numeric_limits<Wide>::min()) >>
           kSpare;
  }
  static Wide wrap(uint64_t bits) { return static_cast<Wide>(bits << kSpare) >> kSpare; }
};

template <class Float>
struct Real {
  using Stored = Float;
  static double widen(Stored x) { return static_cast<double>(x); }
  static Stored narrow(auto x) {
    if constexpr (std::is_same_v<Float, plugins::Float8E8M0FNU>) return Float(double(x));
    return static_cast<Float>(x);
  }
  static Stored extreme(bool highest) {
    const double infinity = highest ? INFINITY : -INFINITY;
    if constexpr (!std::is_floating_point_v<Float>) {
      if (widen(narrow(infinity)) != infinity) return Float::saturate(infinity);
    }
    return narrow(infinity);
  }
};

constexpr int key(int code, int bits) { return code << 8 | bits; }

// Calls `body` with the dtype's format, and returns whether there is one.
template <class Body>
bool with_format(DType dtype, Body body) {
  using namespace plugins;
  // clang-format off
  switch (dtype.lanes == 1 ? key(dtype.code, dtype.bits) : -1) {
    case key(kDLBool, 8):               body(Bool{}); return true;
    case key(kDLInt, 2):                body(Whole<int8_t, 2>{}); return true;
    case key(kDLInt, 4):                body(Whole<int8_t, 4>{}); return true;
    case key(kDLInt, 8):                body(Whole<int8_t>{}); return true;
    case key(kDLInt, 16):               body(Whole<int16_t>{}); return true;
    case key(kDLInt, 32):               body(Whole<int32_t>{}); return true;
    case key(kDLInt, 64):               body(Whole<int64_t>{}); return true;
    case key(kDLUInt, 2):               body(Whole<uint8_t, 2>{}); return true;
    case key(kDLUInt, 4):               body(Whole<uint8_t, 4>{}); return true;
    case key(kDLUInt, 8):               body(Whole<uint8_t>{}); return true;
    case key(kDLUInt, 16):              body(Whole<uint16_t>{}); return true;
    case key(kDLUInt, 32):              body(Whole<uint32_t>{}); return true;
    case key(kDLUInt, 64):              body(Whole<uint64_t>{}); return true;
    case key(kDLFloat4_e2m1fn, 4):      body(Real<Float4E2M1FN>{}); return true;
    case key(kDLFloat8_e3m4, 8):        body(Real<Float8E3M4>{}); return true;
    case key(kDLFloat8_e4m3, 8):        body(Real<Float8E4M3>{}); return true;
    case key(kDLFloat8_e4m3b11fnuz, 8): body(Real<Float8E4M3B11FNUZ>{}); return true;
    case key(kDLFloat8_e4m3fn, 8):      body(Real<Float8E4M3FN>{}); return true;
    case key(kDLFloat8_e4m3fnuz, 8):    body(Real<Float8E4M3FNUZ>{}); return true;
    case key(kDLFloat8_e5m2, 8):        body(Real<Float8E5M2>{}); return true;
    case key(kDLFloat8_e5m2fnuz, 8):    body(Real<Float8E5M2FNUZ>{}); return true;
    case key(kDLFloat8_e8m0fnu, 8):     body(Real<Float8E8M0FNU>{}); return true;
    case key(kDLBfloat, 16):            body(Real<BFloat16>{}); return true;
    case key(kDLFloat, 16):             body(Real<Float16>{}); return true;
    case key(kDLFloat, 32):             body(Real<float>{}); return true;
    case key(kDLFloat, 64):             body(Real<double>{}); return true;
    default:                            return false;
  }
  // clang-format on
}

}  // namespace

bool is_supported(DType dtype) {
  return with_format(dtype, [](auto) {});
}

template <class Wide>
void load(DType dtype, Row from, Wide* to, int64_t length) {
  with_format(dtype, [=]<class Format>(Format) {
    typename Format::Stored element;
    if constexpr (std::is_integral_v<Wide> != std::is_integral_v<decltype(element)>) {
      throw Error("TypeError", "an operand of " + dtype.name() + " is of the wrong kind");
    } else {
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(&element, from.at(i), sizeof element);
        to[i] = Format::widen(element);
      }
    }
  });
}

template <class Wide>
void store(const Wide* from, DType dtype, Row to, int64_t length) {
  with_format(dtype, [=]<class Format>(Format) {
    for (int64_t i = 0; i < length; ++i)
      to.get<typename Format::Stored>(i) = Format::narrow(from[i]);
  });
}

template <class Wide>
Wide extreme(DType dtype, bool highest) {
  alignas(8) char bytes[8];
  with_format(dtype, [&]<class Format>(Format) {
    const auto element = Format::extreme(highest);
    std::memcpy(bytes, &element, sizeof element);
  });
  Wide value;
  load(dtype, {bytes, 0}, &value, 1);
  return value;
}

void convert(const View& from, const View& to) {
  with_wide_type(from.dtype, [&]<class Wide>(Wide) {
    for_each_row(to.shape, {from, to}, [&](const Rows& rows, int64_t length) {
      Wide chunk[kChunk];
      for (int64_t start = 0; start < length; start += kChunk) {
        const int64_t count = std::min(kChunk, length - start);
        load(from.dtype, rows[0].from(start), chunk, count);
        store(chunk, to.dtype, rows[1].from(start), count);
      }
    });
  });
}

template void load(DType, Row, double*, int64_t);
template void load(DType, Row, int64_t*, int64_t);
template void load(DType, Row, uint64_t*, int64_t);
template void store(const double*, DType, Row, int64_t);
template void store(const int64_t*, DType, Row, int64_t);
template void store(const uint64_t*, DType, Row, int64_t);
template double extreme(DType, bool);
template int64_t extreme(DType, bool);
template uint64_t extreme(DType, bool);

}  // namespace tenon::reference
