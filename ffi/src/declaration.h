// Reads a C prototype.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/type.h"

namespace tenon::ffi::detail {

struct Declaration;
struct Record;

// How a parameter, a result or a field crosses.
struct Passed {
  Type type;                                         // A long double has 128 bits.
  std::shared_ptr<const Record> record = {};         // For a struct by value.
  std::shared_ptr<const Declaration> callback = {};  // For a pointer to a function.
};

struct Record {
  struct Field {
    std::string name;
    Passed passed;
    size_t length = 0;  // Of an array, and else 0.
  };

  std::vector<Field> fields;
  size_t scalars = 0;  // In all of its fields and theirs.
};

struct Declaration {
  std::string name;
  Passed result;
  std::vector<Passed> parameters;
};

// Throws a ValueError that gives the line, the column and the cause.
Declaration parse_declaration(std::string_view text);

}  // namespace tenon::ffi::detail
