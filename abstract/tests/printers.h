// How GoogleTest shows this library's values.
#pragma once

#include <ostream>

#include "tenon/abstract/value.h"

namespace tenon::abstract {

inline void PrintTo(const Dim& dim, std::ostream* stream) { *stream << dim.str(); }
inline void PrintTo(const Value& value, std::ostream* stream) { *stream << value.str(); }

}  // namespace tenon::abstract
