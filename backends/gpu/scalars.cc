#include "backends/gpu/scalars.h"

#include <cstring>

#include "backends/gpu/text.h"

namespace tenon::gpu {

const char* const kScalarFunctions = R"(
#define REAL_float(x) x##f
#define REAL_double(x) x
#define ADD(a, b) ((a) + (b))
#define MUL(a, b) ((a) * (b))
#define MAX(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define MIN(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

FUNCTION float widen_bf16(ushort x) { return bits_float((uint)x << 16); }
FUNCTION ushort narrow_bf16(float x) {
  const uint bits = float_bits(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// These round to odd, so that a second rounding, to 16 bits, gives what a single one would.
FUNCTION float odd_from_ulong(ulong x) {
  int dropped = 0;
  while (x >> dropped >> 24) ++dropped;
  const ulong kept = x >> dropped;
  return (float)((kept | (kept << dropped != x)) << dropped);
}
FUNCTION float odd_from_long(long x) { return x < 0 ? -odd_from_ulong(-(ulong)x) : odd_from_ulong(x); }
#if HAS_FLOAT64
FUNCTION float odd_from_double(double x) {
  const float near = (float)x;
  if (near == x || x != x) return near;
  return bits_float((float_bits(near) - (fabs((double)near) > fabs(x))) | 1);
}
#endif

FUNCTION ulong power(ulong base, ulong exponent) {
  ulong total = 1;
  for (; exponent; exponent /= 2, base *= base) total *= exponent % 2 ? base : 1;
  return total;
}

FUNCTION void report(GLOBAL long* fault, long kind, long index, long axis, long size) {
  fault[0] = kind;
  fault[1] = index;
  fault[2] = axis;
  fault[3] = size;
}
)";

namespace {

// $0 and $1 are the widened operands. $2 is their type for floats, and the unsigned type in which
// arithmetic wraps for integers. $3 is the number of bits.
struct Formula {
  std::string_view op;
  const char* for_floats;
  const char* for_signed = nullptr;
  const char* for_unsigned = for_signed;
  bool costly = false;
};

constexpr Formula costly(std::string_view op, const char* for_floats) {
  return {op, for_floats, nullptr, nullptr, true};
}

// The hardware may trap on a divisor of 0, and on the lowest integer divided by -1.
constexpr Formula kFormulas[] = {
    {"neg", "-$0", "-($2)$0"},
    {"abs", "fabs($0)", "$0 < 0 ? -($2)$0 : ($2)$0", "$0"},
    {"sign", "$0 > 0 ? 1 : $0 < 0 ? -1 : $0", "($0 > 0) - ($0 < 0)", "$0 > 0"},
    {"floor", "floor($0)"},
    {"ceil", "ceil($0)"},
    {"round", "rint($0)"},
    costly("sqrt", "sqrt($0)"),
    costly("exp", "exp($0)"),
    costly("expm1", "expm1($0)"),
    costly("log", "log($0)"),
    costly("log1p", "log1p($0)"),
    costly("sin", "sin($0)"),
    costly("cos", "cos($0)"),
    costly("tanh", "tanh($0)"),
    costly("erf", "erf($0)"),
    costly("atan2", "atan2($0, $1)"),
    {"not", nullptr, "~$0"},
    {"add", "$0 + $1", "($2)$0 + ($2)$1"},
    {"sub", "$0 - $1", "($2)$0 - ($2)$1"},
    {"mul", "$0 * $1", "($2)$0 * ($2)$1"},
    {"div", "$0 / $1", "$1 == -1 ? -($2)$0 : ($2)($0 / ($1 == 0 || $1 == -1 ? 1 : $1))",
     "$0 / ($1 ? $1 : 1)"},
    {"rem", "fmod($0, $1)", "$0 % ($1 == 0 || $1 == -1 ? 1 : $1)", "$0 % ($1 ? $1 : 1)", true},
    {"pow", "pow($0, $1)", "$1 < 0 && $0 != 1 && $0 != -1 ? 0 : power($0, $1)", "power($0, $1)",
     true},
    {"max", "MAX($0, $1)", "MAX($0, $1)"},
    {"min", "MIN($0, $1)", "MIN($0, $1)"},
    {"and", nullptr, "$0 & $1"},
    {"or", nullptr, "$0 | $1"},
    {"xor", nullptr, "$0 ^ $1"},
    {"shift_left", nullptr, "(ulong)$1 < $3 ? ($2)$0 << $1 : 0"},
    {"shift_right", nullptr, "$0 >> ((ulong)$1 < $3 ? $1 : $3 - 1)",
     "(ulong)$1 < $3 ? $0 >> $1 : 0"},
    {"equal", "$0 == $1", "$0 == $1"},
    {"less", "$0 < $1", "$0 < $1"},
    {"less_equal", "$0 <= $1", "$0 <= $1"},
    {"relu", "$0 < 0 ? 0 : $0", "$0 < 0 ? 0 : $0", "$0"},
    costly("sigmoid", "($0 < 0 ? exp(-fabs($0)) : 1) / (1 + exp(-fabs($0)))"),
    costly("silu", "$0 * (($0 < 0 ? exp(-fabs($0)) : 1) / (1 + exp(-fabs($0))))"),
    costly("gelu", "$0 / 2 * (1 + erf($0 * REAL_$2(0.70710678118654752)))"),
    // Not by tanh, which on some devices never reaches -1.
    costly("gelu_tanh",
           "$0 / (1 + exp(REAL_$2(-1.5957691216057307) * "
           "($0 + REAL_$2(0.044715) * $0 * $0 * $0)))"),
};

const Formula* find_formula(std::string_view op) {
  for (const Formula& formula : kFormulas) {
    if (formula.op == op) return &formula;
  }
  return nullptr;
}

// As a wide value.
std::string extreme(DType dtype, bool highest) {
  if (is_float(dtype)) return highest ? "INFINITY" : "-INFINITY";
  if (dtype == ffi::boolean) return highest ? "1" : "0";
  const uint64_t lowest = dtype.code == kDLInt ? uint64_t{1} << (dtype.bits - 1) : 0;
  const uint64_t bits = highest ? ~lowest : lowest;
  return literal(dtype, &bits);
}

std::string bits_of(DType dtype, const std::string& stored) {
  return is_float(dtype) && !is_half(dtype) ? splice("$_bits($)", wide_type(dtype), stored)
                                            : stored;
}

std::string from_bits(DType dtype, const std::string& bits) {
  const bool is_native_float = is_float(dtype) && !is_half(dtype);
  return splice(is_native_float ? "bits_$($)" : "(($)$)", stored_type(dtype), bits);
}

}  // namespace

bool is_float(DType dtype) { return dtype.code == kDLFloat || dtype.code == kDLBfloat; }

bool is_half(DType dtype) { return dtype == ffi::float16 || dtype == ffi::bfloat16; }

bool has_kernels(DType dtype) {
  const bool is_integer = dtype.code == kDLInt || dtype.code == kDLUInt;
  return dtype.lanes == 1 && dtype.bits >= 8 && dtype.bits <= 64 &&
         (is_integer || is_float(dtype) || dtype == ffi::boolean);
}

std::string stored_type(DType dtype) {
  if (is_half(dtype)) return "ushort";
  if (is_float(dtype)) return dtype.bits == 32 ? "float" : "double";
  if (dtype == ffi::int8) return "signed char";
  const int bits = dtype.bits;
  return std::string(dtype.code == kDLInt ? "" : "u") + (bits == 8    ? "char"
                                                         : bits == 16 ? "short"
                                                         : bits == 32 ? "int"
                                                                      : "long");
}

std::string wide_type(DType dtype) { return is_half(dtype) ? "float" : stored_type(dtype); }

std::string widen(DType dtype, const std::string& stored) {
  if (dtype == ffi::boolean) return splice("($ != 0)", stored);
  if (!is_half(dtype)) return stored;
  return splice(dtype == ffi::float16 ? "widen_f16($)" : "widen_bf16($)", stored);
}

std::string narrow(DType dtype, const std::string& wide) {
  if (dtype == ffi::boolean) return splice("(uchar)(($) != 0)", wide);
  if (!is_half(dtype)) return splice("($)($)", stored_type(dtype), wide);
  return splice(dtype == ffi::float16 ? "narrow_f16($)" : "narrow_bf16($)", wide);
}

std::string literal(DType dtype, const void* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  return from_bits(dtype, splice(dtype.bits == 64 ? "$UL" : "$U", bits));
}

std::string real_literal(DType dtype, double value) {
  const float single = value;
  return dtype.bits == 64 ? literal(dtype, &value) : literal(ffi::float32, &single);
}

std::string convert(DType from, DType to, const std::string& stored) {
  if (from == to) return stored;
  std::string x = widen(from, stored);
  if (is_float(from) && !is_float(to) && to != ffi::boolean) {
    x = splice("$0 != $0 ? 0 : $0 <= ($1)$2 ? $2 : $0 >= ($1)$3 ? $3 : ($4)$0", x, wide_type(from),
               extreme(to, false), extreme(to, true), stored_type(to));
  } else if (is_half(to) && from.bits >= 32 && from != ffi::float32) {
    x = splice("odd_from_$($)",
               is_float(from)        ? "double"
               : from.code == kDLInt ? "long"
                                     : "ulong",
               x);
  }
  return narrow(to, x);
}

bool is_elementwise(std::string_view op) {
  return find_formula(op) || op == "select" || op == "convert" || op == "bitcast";
}

bool is_costly(std::string_view op) { return find_formula(op) && find_formula(op)->costly; }

std::string apply(std::string_view op, DType from, DType to,
                  std::span<const std::string> operands) {
  if (op == "select") return splice("$ ? $ : $", operands[0], operands[1], operands[2]);
  if (op == "convert") return convert(from, to, operands[0]);
  if (op == "bitcast") return from_bits(to, bits_of(from, operands[0]));
  if (op == "not" && from == ffi::boolean) return "!" + operands[0];
  const Formula& formula = *find_formula(op);
  const char* pattern = is_float(from)        ? formula.for_floats
                        : from.code == kDLInt ? formula.for_signed
                                              : formula.for_unsigned;
  const std::string type = is_float(from) ? wide_type(from) : from.bits == 64 ? "ulong" : "uint";
  return narrow(to, splice(pattern, widen(from, operands.front()), widen(from, operands.back()),
                           type, from.bits));
}

Accumulator::Accumulator(std::string_view how, DType dtype) : dtype(dtype) {
  const bool is_arithmetic = how == "add" || how == "mul";
  total_dtype = is_half(dtype) ? ffi::float32 : dtype;
  if (is_arithmetic && !is_float(dtype)) total_dtype = dtype.bits == 64 ? ffi::uint64 : ffi::uint32;
  type = stored_type(total_dtype);
  identity = how == "add" ? "0" : how == "mul" ? "1" : extreme(dtype, how == "min");
  combine = how == "add" ? "ADD" : how == "mul" ? "MUL" : how == "max" ? "MAX" : "MIN";
}

std::string Accumulator::take(const std::string& stored) const {
  return splice("($)$", type, widen(dtype, stored));
}

std::string Accumulator::finish(const std::string& total) const { return narrow(dtype, total); }

}  // namespace tenon::gpu
