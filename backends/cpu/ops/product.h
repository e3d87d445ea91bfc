// A matrix product as tasks, in any format. Matmul and convolution share it.
#pragma once

#include "backends/cpu/ops/weights.h"
#include "backends/cpu/plan/epilogue.h"

namespace tenon::cpu {

// A task's part of the result.
struct Patch {
  int64_t batch, row, rows, column, columns;
};

// Cuts a batch of products into patches, in an order in which a thread's next weights follow its
// last.
class Tiling {
 public:
  static constexpr int64_t kStrip = 64, kMaxRows = 288;

  // `words` is the length of a row of the left operand.
  Tiling(const Frame& frame, int64_t batches, int64_t rows, int64_t columns, int64_t words);

  Patch operator[](int64_t task) const;

  int64_t tasks, nanoseconds;

 private:
  int64_t rows_, columns_, height_, bands_, strips_;
};

// The zero points of a product of bytes, as int32 vectors: one for the result's rows and one for
// its columns. The second is left out where the packed weights have none.
struct ZeroPointViews {
  bool has_one_left() const { return left.strides[0] == 0; }

  View left;
  std::optional<View> right;
};

// Computes patches of one step's result.
class Product {
 public:
  Product(Weights weights, Epilogue epilogue, std::optional<ZeroPointViews> zeros = {})
      : weights_(std::move(weights)), epilogue_(std::move(epilogue)), zeros_(std::move(zeros)) {}

  const Weights& weights() const { return weights_; }
  const std::optional<ZeroPointViews>& zeros() const { return zeros_; }
  std::vector<View> uses() const;
  Size scratch_bytes() const;
  // The name of its step.
  std::string kind(std::string_view operation) const;

  // One product of a batch, or one group of a convolution.
  struct Part {
    PanelProduct left;                // The fields of `a`, from the patch's first row, and `taps`.
    int64_t depth;                    // Of a tap, without padding.
    const char* right;                // Where its weights begin.
    int64_t first_row, first_column;  // Where its result begins.
  };

  // The product at the sizes and addresses of one call, which its threads share.
  class Call {
   public:
    Call(const Product& product, const Frame& frame);

    const Epilogue::Call& epilogue() const { return epilogue_; }
    // For Tiling.
    int64_t words(int64_t depth) const;
    void run(const Patch& patch, const Part& part, float* scratch) const;

   private:
    struct Panel;

    void run_on_blocks(const Panel& panel, Multiply multiply) const;
    void run_on_bytes(const Panel& panel, const int32_t* left_zeros) const;
    void run_on_floats(const Panel& panel) const;
    void point_at_weights(const Panel& panel, int64_t first, int64_t count,
                          PanelProduct& job) const;
    int64_t longest_stretch(int64_t rows) const;

    const Product& product_;
    const Weights& weights_;
    const ProductFormat& format_;
    const Frame& frame_;
    const Epilogue::Call epilogue_;
  };

 private:
  Weights weights_;
  Epilogue epilogue_;
  std::optional<ZeroPointViews> zeros_;
};

}  // namespace tenon::cpu
