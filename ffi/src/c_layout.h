// C values in memory, as libffi lays them out, to and from packed values.
#pragma once

#include <ffi.h>

#include <deque>

#include "ffi/src/declaration.h"
#include "tenon/ffi/value.h"

namespace tenon::ffi::detail {

// The type that a signature shows.
Type declared_type(const Passed& passed);

// Neither copied nor moved, since libffi's types point into it.
class CLayout {
 public:
  explicit CLayout(Passed passed);
  CLayout(const CLayout&) = delete;

  const Passed& passed() const { return passed_; }
  ffi_type* type() const { return type_; }

  // Throws, naming `subject`, unless the value fits. What is written may point into `kept`.
  void write(ValueView value, void* to, const std::string& subject, std::vector<Value>& kept) const;
  // A struct becomes a map from the names of its fields.
  Value read(const void* from) const;

 private:
  void write_record(ValueView value, char* to, const std::string& subject,
                    std::vector<Value>& kept) const;
  Value read_record(const char* from) const;

  Passed passed_;
  ffi_type* type_;

  // For a struct. An array is as many members as it is long.
  std::deque<CLayout> fields_;
  std::vector<size_t> offsets_;  // Of each field.
  std::vector<ffi_type*> members_;
  ffi_type record_{};
};

// The description of a function's C type that libffi calls, or is called, by.
class CInterface {
 public:
  explicit CInterface(const Declaration& declaration);
  CInterface(const CInterface&) = delete;

  ffi_cif* cif() { return &cif_; }

  const CLayout result;
  std::deque<CLayout> parameters;

 private:
  std::vector<ffi_type*> types_;
  ffi_cif cif_{};
};

}  // namespace tenon::ffi::detail
