// Elementwise operations that run together on blocks small enough for the first-level cache, so
// that memory sees only their operands and their one result.
#pragma once

#include "backends/cpu/walk.h"

namespace tenon::cpu {

class Chain {
 public:
  // A term is an operand, counted from 1, or the result of an earlier link, counted from
  // kMaxOperands.
  struct Link {
    const Map* map;
    int64_t width;
    std::vector<int> terms;
  };

  static constexpr int kMaxLinks = 32;

  // Operand 0 is where the last link's result goes. It may be the same memory as another.
  Chain(const std::vector<Tensor>& operands, const std::vector<Link>& links);

  int cost() const { return cost_; }

  // The result's columns are consecutive. The other operands may have any steps.
  void run(const Kernels& kernels, const Lines* operands, int64_t rows, int64_t columns) const;

 private:
  // Places are operands, and then registers.
  struct Instruction {
    MapKernel kernel;
    int count;
    int places[4];
    int64_t width;
  };

  // With `streams`, it also fetches the block that follows in each operand's one row.
  void run_block(Lines* places, char* registers, int64_t pitch, int64_t rows, int64_t columns,
                 bool streams = false) const;

  std::vector<Instruction> instructions_;
  std::vector<int64_t> widths_;
  int registers_ = 0, cost_ = 0;
  int64_t widest_ = 4;
};

// Adds a step for a chain. Operands are broadcast to the first, the result.
void add_chain(Plan& plan, std::vector<Tensor> operands, const std::vector<Chain::Link>& links);

}  // namespace tenon::cpu
