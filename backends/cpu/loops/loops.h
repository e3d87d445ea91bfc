// Machine code for a run of cheap elementwise operations, whose values then stay in registers. It
// gives the same bits as their kernels do one after another.
#pragma once

#include <compare>
#include <memory>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace tenon::cpu {

// Its values are its lines, and then the results of its operations.
struct Loop {
  struct Line {
    Element element;
    bool repeats;  // Its column step is zero, and not the element's width.
    friend auto operator<=>(const Line&, const Line&) = default;
  };

  struct Operation {
    const Map* map;
    std::vector<int> terms;
    int line = -1;  // That its result is stored to, if any.
    friend auto operator<=>(const Operation&, const Operation&) = default;
  };

  std::vector<Line> lines;
  std::vector<Operation> operations;
  friend auto operator<=>(const Loop&, const Loop&) = default;
};

class LoopGenerator {
 public:
  // Null where there is none for vectors of this many floats.
  static std::shared_ptr<LoopGenerator> for_lanes(int64_t lanes);
  virtual ~LoopGenerator() = default;

  virtual bool takes(const Map& map) const = 0;
  // The results that it can hold at once.
  virtual int registers() const = 0;
  // A kernel for at least one row of whole vectors, which lasts as long as the generator. Null if
  // the system refuses memory for code.
  virtual MapKernel generate(const Loop& loop) = 0;
};

}  // namespace tenon::cpu
