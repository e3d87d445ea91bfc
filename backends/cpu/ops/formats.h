// The ways to multiply. One driver, in product.h, runs them all.
#pragma once

#include "backends/cpu/plan/frame.h"

namespace tenon::cpu {

struct ProductFormat {
  enum class Panels {
    kWords,    // The kernel reads them as they are.
    kWidened,  // A NarrowFormat, which is widened a part at a time for the kernel.
    kBlocks,   // A NarrowFormat, which the kernel reads as it is.
  };

  // Makes rows of words from rows of any dtype that the format takes. `to` has room for a word for
  // each element, and then for a row of sums.
  using Pack = void (*)(const Kernels& kernels, Lines from, DType dtype, int64_t rows,
                        int64_t columns, float* to, int64_t pitch);

  const char* name;
  DType left;  // As the kernel reads it.
  Panels panels = Panels::kWords;
  int64_t per_word =
      1;                // The rows of the right operand in a row of a panel, as the kernel gets it.
  Pack pack = nullptr;  // For kWords.
  Multiply Kernels::*multiply;
  bool is_integer = false;
};

extern const ProductFormat kFloats, kBfloats, kBytes, kShorts, kFloatsByNarrow, kLevels;

}  // namespace tenon::cpu
