// What the library of each instruction set gives the planner: loops over blocks that one thread
// runs. This header is compiled for several instruction sets, so it holds no code.
#pragma once

#include <cstdint>

namespace tenon::cpu {

// Rows and columns of elements. The steps are in bytes.
struct Lines {
  char* data;
  int64_t row;
  int64_t column;
};

enum class Element { kBool, kInt8, kUint8, kInt32, kInt64, kFloat32 };

// lines[0] is the result, and may be one of the operands that follow it. In a vector kernel each
// column step is the element's width, or zero for an operand.
using MapKernel = void (*)(const Lines* lines, int64_t rows, int64_t columns);

struct Map {
  const char* op;
  Element operand;  // The last one.
  Element result;
  MapKernel kernel;
  int cost = 1;  // Beside an addition.
};

// A weight matrix is packed as panels: a few columns, all rows. Strides here count floats.
struct PanelSource {
  const float* data;  // Possibly unaligned.
  int64_t row, column;
};

// c = a b, for one panel of b.
struct PanelProduct {
  int64_t rows, columns, depth;

  // Row i of a is `taps` runs of `depth` floats: at a + i * a_pitch, or, given windows, at each
  // windows[i * a_pitch + tap] + a_offset.
  const float* a = nullptr;
  const float* const* windows = nullptr;
  int64_t a_pitch = 0, a_offset = 0, taps = 1;

  const float* b = nullptr;  // Its rows are readable to a whole number of vectors.
  int64_t b_pitch = 0;

  float* c = nullptr;
  int64_t c_pitch = 0;
  bool accumulates = false;

  // Then, in this order:
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_pitch = 0;
  bool relu = false;

  // As many bytes as b has, to fetch while this product runs; or null.
  const void* upcoming = nullptr;
};

// A narrow panel is a series of blocks, each a row of scales, perhaps a row of zero points, and
// then rows of 32-bit words that hold successive weights of a column, lowest first. A weight is
// (its signed level - zero) * scale. With 16 bits it is a bfloat16, and blocks have only the words.
struct NarrowFormat {
  int bits;
  bool has_zeros;
  int64_t block;  // Weights of one column, filling whole words.
};

// c = a b, less the terms of the zero points, for one panel of b whose words hold four signed
// bytes.
struct BytePanelProduct {
  int64_t rows, columns, words;
  const uint8_t* a;  // Rows of `words` words.
  const int32_t* b;
  int32_t* c;
  int64_t c_pitch;
  // c[i][j] loses row_zeros[i] * column_sums[j] + row_sums[i] * column_zeros[j].
  const int32_t *row_zeros, *row_sums, *column_zeros, *column_sums;
};

enum class Fold { kSum, kMax, kMin };

// out[pixel][channel] folds windows[pixel * taps + tap][channel] over the taps, each times
// weights[tap][channel] if there are any.
struct WindowFold {
  Fold fold;
  int64_t pixels, taps, channels;
  const float* const* windows;
  const float* weights;
  float* out;
};

struct Kernels {
  int64_t lanes;      // Floats in a vector.
  int64_t panel;      // Columns in a whole panel.
  int64_t tile_rows;  // Rows that `multiply` works on at once.

  const Map* maps;  // Ends with a null op.
  // For elements of four bytes; `to` has consecutive columns and `from` consecutive rows.
  void (*transpose)(Lines to, Lines from, int64_t rows, int64_t columns);

  float (*fold)(Fold fold, const float* x, int64_t count);
  void (*fold_windows)(const WindowFold& job);
  // With z = x * scale + mask, writes exp(z - max(z)) and returns its sum. The mask may be null.
  float (*exponentiate)(const float* x, float scale, const float* mask, float* y, int64_t count);
  void (*scale)(const float* x, float factor, float* y, int64_t count);
  void (*log_softmax)(const float* x, float* y, int64_t count);
  // Layer norm, or RMS norm if there is no bias.
  void (*normalise)(const float* x, const float* scale, const float* bias, float epsilon, float* y,
                    int64_t count);

  // Fills rows of `pitch` floats, with zeros after the columns.
  void (*pack)(PanelSource from, int64_t rows, int64_t columns, float* to, int64_t pitch);
  void (*multiply)(const PanelProduct& job);
  // y[i] is the dot product of x with row i.
  void (*dot_rows)(const float* x, const float* rows, int64_t pitch, int64_t count, int64_t depth,
                   float* y);

  // These take whole blocks, of a whole panel. `multiply_narrow` suits only a few rows.
  void (*widen)(NarrowFormat format, const void* panel, int64_t depth, float* to);
  void (*multiply_narrow)(NarrowFormat format, const PanelProduct& job);
  void (*multiply_bytes)(const BytePanelProduct& job);
  // Whether that wants each word of `a` as two: its even bytes and then its odd, in 16 bits each.
  bool (*widens_bytes)();
};

}  // namespace tenon::cpu

extern "C" __attribute__((visibility("default"))) const tenon::cpu::Kernels* tenon_cpu_kernels();
