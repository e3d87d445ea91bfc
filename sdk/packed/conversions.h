// How the SDK's types cross as packed values.
#pragma once

#include "tenon/ffi/function.h"
#include "tenon/ffi/object.h"
#include "tenon/tenon.h"

namespace tenon::packed {

using Table = std::vector<ffi::Function>;

// Each is defined in the file of its name. They serve the Python package, and may change with it.
void add_arrays(Table& table);
void add_checkpoints(Table& table);
void add_journal(Table& table);
void add_layers(Table& table);
void add_tracing(Table& table);

// A map with the names of Options' fields, or none.
Options options_of(ffi::ValueView settings);
// A dtype, or its name.
DType dtype_from(ffi::ValueView value);

// Keeps a C++ value in a custom object, apart from any other way in which the value itself crosses.
template <class T>
struct Boxed {
  T value;
};

}  // namespace tenon::packed

namespace tenon::ffi {

template <>
struct TypeName<Model> {
  static constexpr const char* value = "tenon.Model";
};
template <>
struct TypeName<Session> {
  static constexpr const char* value = "tenon.Session";
};
template <>
struct TypeName<Checkpoint> {
  static constexpr const char* value = "tenon.Checkpoint";
};
template <>
struct TypeName<Ref> {
  static constexpr const char* value = "tenon.Ref";
};
template <>
struct TypeName<packed::Boxed<tenon::Array>> {
  static constexpr const char* value = "tenon.Array";
};
template <>
struct TypeName<packed::Boxed<Dim>> {
  static constexpr const char* value = "tenon.Dim";
};

// An integer, or a symbolic size.
template <>
struct Convert<Dim> {
  static constexpr Type type{TENON_ANY};
  static Dim unpack(const TenonValue& raw);
  static Value pack(const Dim& size);
};

// Inwards, also a number, a size, a tensor, or a ref to read.
template <>
struct Convert<tenon::Array> {
  static constexpr Type type{TENON_ANY};
  static tenon::Array unpack(const TenonValue& raw);
  static Value pack(const tenon::Array& x);
};

// Inwards only: an array is a slice, none a new axis, and a string the ellipsis.
template <>
struct Convert<Index> {
  static constexpr Type type{TENON_ANY};
  static Index unpack(const TenonValue& raw);
};

}  // namespace tenon::ffi
