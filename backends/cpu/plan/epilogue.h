// What is done to each block of a product's result while it is still in registers or in the cache.
//
// The nodes after a product fall into up to three parts. The float kernels themselves add a bias
// and an addend, and clamp. Stages then work on a few rows in registers, and store them in
// any dtype. Whatever has no stage is a chain, which runs on a patch that has just been written.
#pragma once

#include "backends/cpu/plan/elementwise.h"

namespace tenon::cpu {

// A Stage whose operand, if it has one, is a view as large as the result's matrix.
struct PlannedStage {
  Stage stage;
  std::optional<View> operand = {}, shift = {};
};

class Epilogue {
 public:
  static constexpr int kMaxStages = 16;

  // Allocates the node's result, as a matrix whose columns are the last axis of `order`, and takes
  // over the nodes that follow if their operands can be seen as such matrices too.
  Epilogue(Lowering& lowering, const Node& node, const Axes& order);
  // Only stores into a dense matrix.
  explicit Epilogue(View result) : target_(std::move(result)) {}

  std::vector<View> uses() const;

  // The epilogue at the sizes and addresses of one call. Places are rows and columns of the result.
  class Call {
   public:
    Call(const Epilogue& epilogue, const Frame& frame);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    // Where sums may lie until they are finished; or null if the result is too narrow for them.
    float* sums(int64_t row, int64_t column) const;
    int64_t pitch() const { return all_.result.row / 4; }

    const Finish& all_stages() const { return all_; }
    // Has a product finish its own sums.
    void request(int64_t row, int64_t column, PanelProduct& job) const;
    // The same for a kernel that takes InlineStages.
    void request_inline(int64_t row, int64_t column, PanelProduct& job) const;
    InlineStages inline_stages(int64_t row, int64_t column) const;
    // The stages after those, for sums that lie in memory: where `sums` says, or elsewhere.
    void finish_rest(const float* sums, int64_t pitch, int64_t row, int64_t column, int64_t rows,
                     int64_t columns) const;
    // The same with all of the stages.
    void finish(const float* sums, int64_t pitch, int64_t row, int64_t rows, int64_t columns) const;
    // Follows any of those.
    void run_chain(int64_t row, int64_t column, int64_t rows, int64_t columns) const;

   private:
    bool only_stores_sums(const Finish& finish) const;

    const Epilogue& epilogue_;
    const Frame& frame_;
    Stage stages_[kMaxStages];
    Finish all_, after_inline_;
    const Stage *bias_ = nullptr, *addend_ = nullptr;
    InlineStages bounds_;
  };

 private:
  View target_;
  std::vector<PlannedStage> stages_;
  std::optional<float> stored_zero_;  // If the store rounds.
  std::vector<View> chain_operands_;
  std::optional<Chain> chain_;
};

}  // namespace tenon::cpu
