// Reading a sequence that lies in pages.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kGatherPages;

// The vocabulary says what each of these is. `counts` may be left empty.
struct Pages {
  Value pool, table, skip;
  Value counts = {};
};

Value gather_pages(const Pages& pages, const Dim& length, DType dtype);

}  // namespace tenon::compiler
