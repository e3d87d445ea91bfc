// The source code of operations on single elements.
//
// An element is held as it is stored, and widened for arithmetic: float16 and bfloat16 to float.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tenon/ffi/dtype.h"

namespace tenon::gpu {

using ffi::DType;

// What every program starts with, after the vendor's prelude.
extern const char* const kScalarFunctions;

bool has_kernels(DType dtype);
bool is_float(DType dtype);
bool is_half(DType dtype);  // Of 16 bits.
std::string stored_type(DType dtype);
std::string wide_type(DType dtype);
std::string widen(DType dtype, const std::string& stored);
std::string narrow(DType dtype, const std::string& wide);

// A stored element with these bytes.
std::string literal(DType dtype, const void* element);
// A number in the wide type of a float dtype.
std::string real_literal(DType dtype, double value);
std::string convert(DType from, DType to, const std::string& stored);

bool is_elementwise(std::string_view op);
// Whether computing an element again costs more than storing it.
bool is_costly(std::string_view op);
// A stored element of dtype `to`, from the names of stored elements. The last has dtype `from`.
std::string apply(std::string_view op, DType from, DType to, std::span<const std::string> operands);

// Running totals of "add", "mul", "max" or "min".
struct Accumulator {
  Accumulator(std::string_view how, DType dtype);

  std::string take(const std::string& stored) const;
  std::string finish(const std::string& total) const;

  DType dtype;
  DType total_dtype;
  std::string type, identity;
  std::string combine;  // A macro of two totals.
};

}  // namespace tenon::gpu
