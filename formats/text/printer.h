#pragma once

#include "formats/text/text.h"
#include "formats/text/weights.h"

namespace tenon::formats {

struct Printed {
  std::string text;
  Weights weights;  // What the text expects to find in `weights_file`.
};

// Unless `digest` is empty, the text requires that the file carries it.
Printed print_program(const compiler::Program& program, const std::string& weights_file,
                      const std::string& digest = {});

}  // namespace tenon::formats
