// What the library of each instruction set gives the planner: loops over blocks that one thread
// runs. This header is compiled for several instruction sets, so it holds no code.
#pragma once

#include <cmath>
#include <cstdint>

namespace tenon::cpu {

// How an element is stored.
enum class Element {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

// Rows and columns of elements, possibly unaligned. The steps are in bytes.
struct Lines {
  char* data;
  int64_t row;
  int64_t column;
};

// ---- Elementwise ----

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

// One thing that is done to a product's sums while they are in registers.
struct Stage {
  enum class Op {
    kToFloat,  // From int32.
    kRound,
    kScaleIntegers,  // kToFloat, kMul by the operand and kAdd of `shift`, which are whole rows.
    kSaturate,       // As a conversion to an integer from `low` to `high`, and back.
    kRegrid,  // Rounds, clamps from `low`, which NaN becomes, to `high`, and multiplies by `scale`.
    kGelu,
    kGeluTanh,
    kSilu,
    kSigmoid,
    kGate,  // x * clamp(x * scale + zero, low, high), as in hard swish.
    // These take one row of float32, which may repeat one element.
    kAdd,
    kSub,
    kMul,
    kDiv,
    kMax,  // Its operand is not NaN, nor is that of kMin.
    kMin,
    kLeak,         // Multiplies what is negative.
    kAddIntegers,  // The same in int32.
    // These take a matrix. One of u8 stands for (x - zero) * scale.
    kAddMatrix,
    kMulMatrix,
  };

  Op op;
  Element element = Element::kFloat32;
  Lines operand = {};
  const float* shift = nullptr;
  float low = 0, high = 0;
  float zero = 0, scale = 1;
};

// The stages that the kernels of floats do themselves, in this order. The operands begin at the
// first of the kernel's own results.
struct InlineStages {
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_pitch = 0;
  float low = -INFINITY, high = INFINITY;
  bool clamps = false;  // Whether those differ from their defaults.
};

// The stages, and then the store. Operands and result begin at the result's first element.
struct Finish {
  const Stage* stages;
  int count;
  Lines result;
  Element element;  // An integer of one byte saturates.
  // Whether that is done to the nearest integer plus `zero`, as after a kRound and a kAdd.
  bool rounds = false;
  float zero = 0;
};

// ---- Products ----
//
// The right operand is packed as panels: a few columns, all rows. A row of a panel has a word of 32
// bits for each column, which holds one float32, two bfloat16 or four bytes of that column.

// A panel of quantised weights is a series of blocks, each a row of scales, perhaps a row of zero
// points, and then rows of words. A weight is (its unsigned level - zero) * scale, where zero is
// the middle level by default. Byte i of a word of 4-bit levels has weights i and, above it, i + 4.
// Levels of 5 or 6 bits come 32 or 16 at a time: rows of their low 4 bits, and then a row in which
// byte i has the high bits of weights i, i + 4, ..., lowest first.
// With 16 bits, a panel is only rows of `element`.
struct NarrowFormat {
  int bits;
  bool has_zeros = false;
  int64_t block = 1;  // Weights of one column, filling whole words.
  Element element = Element::kUint8;
  // The scales and zeros are float32, float16, or signed bytes. Bytes are multiplied by rows of
  // float16 that stand before each kWeightsInGroup weights. With fewer than 4 bytes, a zero is a
  // minimum instead: the weight is level * scale + minimum.
  int scale_bytes = 4;
};

inline constexpr int64_t kWeightsInGroup = 256;

// A row of a left operand in 8 bits is a series of these, each followed by a block's signed levels,
// and then its Outliers.
struct LevelsHeader {
  float scale;
  int32_t negated_sum;  // Of the levels.
  float total;          // Their sum, times the scale.
};

// The elements that are too large for the scale of their block. They have the level 0, and are
// multiplied in float32.
struct Outliers {
  static constexpr int kMost = 16;

  int32_t count;
  struct {
    int32_t position;
    float value;
  } elements[kMost];
};

// Of a product of bytes: c[i][j] is the sum of (a - left[i]) * (b - right[j]).
struct ZeroPoints {
  const int32_t* left;
  const int32_t* right;  // Null for zeros.
  const int32_t* right_sums;
  int64_t terms;  // In each sum, without the zeros that fill words.
  // If it is the same for each row: what they add to a whole panel's sums. The rest is then unused.
  const int32_t* common = nullptr;
};

// c = a b, for one panel of b.
struct PanelProduct {
  int64_t rows, columns;
  int64_t depth;  // Rows of b for each tap. For a NarrowFormat, weights.

  // Row i of a is `taps` runs: at a + i * a_pitch, or, given windows, at each
  // windows[i * a_pitch + tap]; and then `a_offset` bytes further.
  const char* a = nullptr;
  const char* const* windows = nullptr;
  int64_t a_pitch = 0, a_offset = 0, taps = 1;
  const char* padding = nullptr;  // A window of zeros, which a product of floats may skip.

  const float* b = nullptr;  // Its rows are readable to a whole number of vectors.
  int64_t b_pitch = 0;       // In words, as are the pitches below.

  float* c = nullptr;
  int64_t c_pitch = 0;
  bool accumulates = false;

  InlineStages inline_stages = {};

  // If there is one, the sums go through it and not to c. They are the result's at this place.
  const Finish* finish = nullptr;
  int64_t row = 0, column = 0;

  const ZeroPoints* zeros = nullptr;
  const NarrowFormat* narrow = nullptr;

  // As many bytes as b has, to fetch while this product runs; or null.
  const void* upcoming = nullptr;
};

using Multiply = void (*)(const PanelProduct& job);

// A few rows of float32 with some positions of one head's keys or values, as they are stored.
struct CacheProduct {
  int64_t queries, positions;
  int64_t size;  // Of a key or a value, in whole vectors of consecutive elements.
  const float* left;
  int64_t left_pitch;
  const char* cache;
  int64_t cache_pitch;  // In bytes.
  Element element;
  const char* upcoming;  // As many positions again, to fetch meanwhile.
  float* result;
  int64_t result_pitch;
};

// ---- Rows and windows ----

enum class Fold { kSum, kMax, kMin };

// Neighbouring pixels of one row of a result. Each channel folds its window, with weights if there
// are any. Padding takes no part.
struct WindowFold {
  // One of the image's rows under the window, and the number of its first tap.
  struct Row {
    const char* data;
    int64_t tap;
  };

  Fold fold;
  Element element;  // Float32, bfloat16 or u8.
  int64_t pixels, channels;

  const Row* rows;
  int64_t row_count;
  int64_t length, step;  // The pixels of such a row that may be read, and the bytes between them.
  int64_t first;         // The position there of the first tap of the first pixel.
  int64_t extent, stride, dilation;

  const float* weights;  // [taps, depth, channels]
  // In small groups of float32, a channel reads `depth` of the image's from sources[channel] on.
  // Those that a vector of channels reads fit one vector.
  const int32_t* sources = nullptr;
  int64_t depth = 1;
  float zero = 0;  // What a convolution takes off bytes. It stores their sums as int32.

  InlineStages inline_stages = {};
  float* out;
  int64_t out_pitch;
};

// Some columns of a panel whose row i lies `offset` bytes into pixels[i * step].
struct PixelColumns {
  const char* const* pixels;
  int64_t step, offset;
  int64_t count, columns;
  bool are_paired;  // They are bfloat16, and otherwise float32.
};

// Some pixels of the result of a sliding window, with their cotangents.
struct WindowCotangents {
  const float* const* windows;  // For each pixel and tap, the channels under it.
  int64_t pixels, taps;
  int64_t offset, channels;  // Of those to work on. The cotangent begins at the first of them.
  const float* cotangent;
  int64_t pitch;
};

// Row i of `out` folds the rows indices[i][term] of x, over the terms. A sum takes each times
// weights[i][term]. An index that is not below `extent`, or is negative, takes no part.
struct Blend {
  Fold fold = Fold::kSum;  // Or kMax, for which the weights must only be readable.
  const float* x;
  int64_t pitch, extent;
  Lines indices, weights;  // Of int64 and of float32.
  int64_t rows, terms, length;
  float* out;
  int64_t out_pitch;
};

// Of some elements from a pivot: their sum, and the sum of their squares.
struct Deviations {
  float sum, squares;
};

// out = (x - centre) * factor + shift.
struct Rescaling {
  const float* x;
  int64_t pitch, rows, columns;
  const float *centre, *factor, *shift;
  bool is_per_column;  // Otherwise each of those is one number.
  float* out;
  int64_t out_pitch;
};

// ---- Winograd's method ----
//
// A tile of side² results takes (side + 2)² products, one at each point. Pitches are in floats, and
// lead from one point to the next.

struct WinogradTile {
  const float* sums;
  int64_t pitch, features;
  int64_t height, width;  // Of the part that lies in the image.
  InlineStages inline_stages;
  int64_t image_width;  // The rows of the addend from one row of the tile to the next.
  float* out;
  int64_t out_row, out_pixel;
};

struct WinogradKernels {
  int64_t side;
  // From nine runs of `count` weights, which is a whole number of vectors.
  void (*transform_filters)(const float* taps, int64_t count, float* to, int64_t pitch);
  // From the pixels under a tile, row by row. It writes whole vectors.
  void (*transform_image)(const float* const* pixels, int64_t channels, float* to, int64_t pitch);
  void (*transform_sums)(const WinogradTile& tile);
};

// The terms of a softmax: select(visible, x * scale, 0) + bias. Either pointer may be null.
struct Scores {
  const float* x;
  float scale = 1;
  const float* bias = nullptr;
  const uint8_t* visible = nullptr;
};

// What a library may use beside the instructions that it was compiled for.
struct Extensions {
  bool vnni = false;         // Dot products of unsigned by signed bytes, which Arm has in i8mm.
  bool signed_dots = false;  // Arm's dot products of bytes.
  bool bfloat16 = false;
  bool amx = false;
  bool emulates_amx = false;  // Runs the driver of tiles on plain loops, to check it.
};

struct Kernels {
  int64_t lanes;      // Floats in a vector.
  int64_t panel;      // Columns in a whole panel.
  int64_t tile_rows;  // Rows that a product works on at once.
  // Whether products of bfloat16 take InlineStages, as those of float32 do.
  bool has_inline_epilogue = true;

  const Map *maps, *scalar_maps;  // Each ends with a null op.
  // For elements of four bytes; `to` has consecutive columns and `from` consecutive rows.
  void (*transpose)(Lines to, Lines from, int64_t rows, int64_t columns);
  // Copies lines of such elements and returns true, if one side has runs of 2 to 4 that the other
  // has apart. There is at least one row and one column.
  bool (*weave)(Lines to, Lines from, int64_t rows, int64_t columns);
  // As `transpose`, for at least 16 rows and 16 columns of bytes.
  void (*transpose_bytes)(Lines to, Lines from, int64_t rows, int64_t columns);

  float (*fold)(Fold fold, const float* x, int64_t count);
  // The first position at which sign * x is not less than the bound; or `count`.
  int64_t (*find_reaching)(const float* x, int64_t count, float sign, float bound);
  void (*fold_windows)(const WindowFold& job);
  // A depthwise convolution of u8 by 3×3 signed bytes, with a stride of 1 or 2 and no dilation
  // along the row; or null. It finishes its sums, which are the result's from `first_pixel` on. For
  // each 64 channels, the weights are a row of words for each column of the window, and one of
  // sums.
  void (*convolve_bytes)(const WindowFold& job, const Finish& finish, int64_t first_pixel);
  void (*blend)(const Blend& job);
  Deviations (*row_deviations)(const float* x, int64_t count, float pivot);
  // The same for each column, with its first element as the pivot.
  void (*column_deviations)(const float* x, int64_t pitch, int64_t rows, int64_t columns,
                            float* sums, float* squares);
  void (*rescale)(const Rescaling& job);
  void (*sum_magnitudes)(const float* x, int64_t pitch, int64_t rows, int64_t columns, float* sums);
  WinogradKernels winograd[2];
  // Writes exp(score - the greatest score), and returns its sum. That is zero if each is -infinity.
  float (*exponentiate)(const Scores& scores, float* y, int64_t count);
  // The same, with zeros for subnormals, which would slow down a product.
  float (*exponentiate_and_flush)(const Scores& scores, float* y, int64_t count);
  void (*scale)(const float* x, float factor, float* y, int64_t count);
  void (*log_softmax)(const float* x, float* y, int64_t count);
  // Each down the columns of a matrix.
  void (*softmax_columns)(const float* x, float* y, int64_t pitch, int64_t rows, int64_t columns);
  void (*log_softmax_columns)(const float* x, float* y, int64_t pitch, int64_t rows,
                              int64_t columns);
  // Layer norm, or RMS norm if there is no bias. The rows of y are dense.
  void (*normalise)(const float* x, int64_t pitch, const float* scale, const float* bias,
                    float epsilon, float* y, int64_t rows, int64_t count);
  // One row of `rotary`.
  void (*rotate)(const float* x, const float* cosines, const float* sines, float* y, int64_t pairs,
                 bool interleaved);

  // Turns the cotangent of a softmax's weights into that of its Scores' x.
  void (*softmax_gradient)(const float* weights, const uint8_t* visible, float scale,
                           float* cotangent, int64_t count);
  // One row of `norm_gradient`.
  void (*norm_gradient)(const float* x, const float* scale, const float* cotangent, float epsilon,
                        bool is_centred, float* y, int64_t count);
  void (*pack_pixels)(const PixelColumns& job, float* to, int64_t pitch);
  // To row `tap` of the sums, adds each cotangent times what lies under that tap.
  void (*correlate_channels)(const WindowCotangents& job, float* sums, int64_t pitch);
  // Adds each cotangent to `result`, where the greatest of its window lies in `image`.
  void (*route_to_greatest)(const WindowCotangents& job, const float* padding, const float* image,
                            float* result);
  // The two words of `random_bits`, for `count` counters.
  void (*threefry)(const uint32_t* key, uint64_t first, int64_t count, uint32_t* high,
                   uint32_t* low);

  // Fills rows of `pitch` float32 from floats of any width, with zeros after the columns.
  void (*pack)(Lines from, Element element, int64_t rows, int64_t columns, float* to,
               int64_t pitch);
  // Makes each two such rows one of bfloat16 pairs. `to` may be `from`.
  void (*pair_rows)(const float* from, int64_t rows, int64_t pitch, float* to);
  // Fills rows of words of signed bytes, each xor `flip`, and adds each column's bytes to `sums`.
  void (*pack_bytes)(Lines from, uint8_t flip, int64_t rows, int64_t columns, float* to,
                     int64_t pitch, int32_t* sums);
  // Whole blocks of a whole panel, from the weight `first` of each column on, as float32.
  void (*widen)(const NarrowFormat& format, const void* panel, int64_t first, int64_t count,
                float* to);
  // Writes a row of a left operand in 8 bits. Its last block is padded with zeros.
  void (*quantise)(const float* x, int64_t count, int64_t block, char* to);

  // The products, by their left operand. Those that the processor lacks are null.
  Multiply multiply_floats;
  Multiply multiply_floats_by_narrow;  // For a few rows, and scales of float32.
  Multiply multiply_bfloat16;
  Multiply multiply_bytes;   // u8 by i8.
  Multiply multiply_shorts;  // i16 by i8, where there is no `multiply_bytes`.
  Multiply multiply_levels;  // From `quantise`, by a NarrowFormat of 4 to 8 bits.
  // For sums that lie in memory, with a pitch in words, and are the result's at `row` and `column`.
  void (*finish)(const Finish& finish, const float* sums, int64_t pitch, int64_t row,
                 int64_t column, int64_t rows, int64_t columns);
  // y[i] is the dot product of x with row i.
  void (*dot_rows)(const float* x, const float* rows, int64_t pitch, int64_t count, int64_t depth,
                   float* y);
  // result = left times the transpose of the cache.
  void (*score_keys)(const CacheProduct& job);
  // result += left times the cache.
  void (*mix_values)(const CacheProduct& job);
  // c = a b in float64, int32 or int64. The columns of each are consecutive.
  void (*multiply_general)(Element element, Lines c, Lines a, Lines b, int64_t rows,
                           int64_t columns, int64_t depth);
};

}  // namespace tenon::cpu

extern "C" __attribute__((visibility("default"))) void tenon_cpu_fill_kernels(
    const tenon::cpu::Extensions* extensions, tenon::cpu::Kernels* kernels);
