// Elementwise operations that run together on blocks small enough for the first-level cache, so
// that memory sees only their operands and their results.
#pragma once

#include <string_view>

#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {

class Chain {
 public:
  // The nodes of a graph in one chain. Conversions add to its links.
  static constexpr int kMaxNodes = 32;

  struct Link {
    const Map* map;
    int64_t width;  // Of its result.
    // Each is an operand, or the result of an earlier link counted from kMaxOperands.
    std::vector<int> terms;
    int target = -1;  // The operand that its result goes to, if any.
  };

  // Only the last link may write operand 0, which may then be the same memory as another.
  Chain(const std::vector<View>& operands, const std::vector<Link>& links,
        LoopGenerator* generator = nullptr);

  int cost() const { return cost_; }
  // Whether some of it is a generated loop.
  bool is_generated() const { return generated_.has_value(); }

  // The operands may have any steps.
  void run(const Kernels& kernels, const Lines* operands, int64_t rows, int64_t columns) const;

 private:
  static constexpr int kMaxRegisters = kMaxNodes + kMaxOperands + 2;

  // Places are operands, and then registers.
  struct Instruction {
    MapKernel kernel;
    std::vector<int> places;
    // The registers that it writes, and the widths of their elements.
    std::vector<std::pair<int, int64_t>> results;
  };

  struct Program {
    std::vector<Instruction> instructions;
    int registers = 0;
  };

  class Assembler;

  bool suits_generated(const Kernels& kernels, const Lines* operands, int64_t columns) const;
  void run(const Program& program, const Kernels& kernels, const Lines* operands, int64_t rows,
           int64_t columns) const;
  // With `streams`, it also fetches the block that follows in each operand's one row.
  void run_block(const Program& program, Lines* places, char* registers, int64_t pitch,
                 int64_t rows, int64_t columns, bool streams = false) const;

  Program interpreted_;
  // For whole vectors, where just those operands repeat along the columns that were expected to.
  std::optional<Program> generated_;
  std::vector<int64_t> widths_;
  std::vector<bool> is_result_, repeats_;
  int cost_ = 0;
  int64_t widest_ = 4;
};

// Makes a chain, with the conversions between the dtypes that values are stored and computed in.
class ChainBuilder {
 public:
  struct Term {
    int place;
    DType dtype;
    friend bool operator==(const Term&, const Term&) = default;
  };

  explicit ChainBuilder(const Kernels& kernels) : kernels_(kernels), operands_(1) {}

  Term read(const View& x);
  // A float comes back as it was computed, and an integer wrapped into `result`.
  Term apply(std::string_view op, std::vector<Term> terms, DType result);
  Term convert(Term x, DType dtype);
  // A kernel that takes its operands as they are.
  Term link(std::string_view op, const std::vector<Term>& terms, DType result);
  void write(Term x, const View& to);
  // The last write, to operand 0.
  void finish(Term x, const View& to);

  const std::vector<View>& operands() const { return operands_; }
  const std::vector<Chain::Link>& links() const { return links_; }
  // As a step. The operands are broadcast to the last result.
  void add_to(Plan& plan, std::string kind) const;

 private:
  struct Conversion {
    Term from, to;
  };

  void store(Term x, int operand);

  const Kernels& kernels_;
  std::vector<View> operands_;
  std::vector<Chain::Link> links_;
  std::vector<Conversion> conversions_;
};

// Adds a step that copies, and converts if the dtypes differ. `from` is broadcast.
void add_conversion(Plan& plan, const View& to, const View& from);

// Whether a chain can convert with a single rounding.
bool can_convert(DType from, DType to);

}  // namespace tenon::cpu
