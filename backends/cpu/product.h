// A matrix product as tasks, which matmul and convolution share.
#pragma once

#include "backends/cpu/fusion.h"
#include "backends/cpu/weights.h"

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

  Tiling(const Frame& frame, int64_t batches, int64_t rows, int64_t columns, int64_t depth);

  Patch operator[](int64_t task) const;

  int64_t tasks, nanoseconds;

 private:
  int64_t rows_, columns_, height_, bands_, strips_;
};

// Computes patches of one step's result.
class Product {
 public:
  Product(Weights weights, Epilogue epilogue)
      : weights_(std::move(weights)), epilogue_(std::move(epilogue)) {}

  const Weights& weights() const { return weights_; }
  std::vector<Tensor> uses() const;
  int64_t scratch_bytes() const;

  // `left` gives the depth and the fields of `a`, from the patch's first row. `right` is where this
  // batch's weights begin. The batch's result begins at `first_row` and `first_column`.
  void run(const Frame& frame, const Patch& patch, const PanelProduct& left, const char* right,
           int64_t first_row, int64_t first_column, float* scratch) const;

 private:
  // Sets `b` to these rows of the panel at a column.
  void point_at_weights(const Frame& frame, const char* right, int64_t column, int64_t first,
                        int64_t count, float* scratch, PanelProduct& job) const;
  int64_t stretch(int64_t pitch, int64_t rows) const;

  Weights weights_;
  Epilogue epilogue_;
};

}  // namespace tenon::cpu
