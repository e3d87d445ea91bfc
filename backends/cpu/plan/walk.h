// Walks several tensors of one shape together, in blocks of rows and columns.
#pragma once

#include "backends/cpu/plan/plan.h"

namespace tenon::cpu {

inline constexpr int kMaxOperands = 20;

using BlockVisitor = FunctionRef<void(const Lines* lines, int64_t rows, int64_t columns)>;

// A walk at the sizes of one call, with as few axes as they allow, and at least two.
struct Nest {
  int64_t size() const;
  // Adds the byte offset of an element, counted in row-major order over the first `axes` axes.
  void advance(int64_t index, int axes, char** pointers) const;
  // On this thread, starting from other addresses.
  void visit_from(char* const* pointers, BlockVisitor visit) const;
  // The same for some of the planes that its last two axes make.
  void visit_planes(char* const* pointers, int64_t first, int64_t planes, BlockVisitor visit) const;

  int rank, count;
  char* data[kMaxOperands];
  int64_t shape[kMaxRank];
  int64_t steps[kMaxRank][kMaxOperands];
};

class Walk {
 public:
  // In the order of the axes.
  explicit Walk(std::vector<View> tensors);
  // In the order of the first tensor's memory.
  static Walk by_first(std::vector<View> tensors);

  Nest nest(const Frame& frame) const;

  // Covers the tensors over the team's threads. `cost` is about the additions for each element.
  template <class Visit>
  void run(const Frame& frame, int cost, const Visit& visit) const {
    const int64_t length = frame(tensors_[0].shape[0]);
    if (tensors_[0].rank() > 1 || length > kShort) return spread(frame, cost, visit);
    Lines lines[kMaxOperands];
    Lines* next = lines;
    for (const View& x : tensors_) *next++ = {frame.data(x), 0, frame(x.strides[0]) * x.width()};
    if (length > 0) visit(lines, 1, length);
  }

 private:
  static constexpr int64_t kShort = 1024;

  void spread(const Frame& frame, int cost, BlockVisitor visit) const;

  std::vector<View> tensors_;  // Of rank 1 or more.
};

// Lines of any steps, with elements of 1, 2, 4 or 8 bytes.
void copy_lines(const Kernels& kernels, Lines to, Lines from, int64_t rows, int64_t columns,
                int64_t width);

// Steps that copy. `from` is broadcast.
void add_copy(Plan& plan, const View& to, const View& from);
View copied(Plan& plan, const View& x, const Axes& order = {});
// These copy only if they must.
View dense(Plan& plan, const View& x);
View reshape(Plan& plan, const View& x, const Shape& shape);
// A matrix of x's last axis by all its others, whose rows are dense.
View as_rows(Plan& plan, const View& x);

}  // namespace tenon::cpu
