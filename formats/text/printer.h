#pragma once

#include "formats/text/text.h"
#include "formats/text/weights.h"

namespace tenon::formats {

struct Printed {
  std::string text;
  Weights weights;  // What the text expects to find in `weights_file`.
};

Printed print_program(const compiler::Program& program, const std::string& weights_file);

}  // namespace tenon::formats
