// Which state lies in pages, and the program that reads it there.
#pragma once

#include "compiler/passes/state_axes.h"
#include "runtime/host/page_pool.h"
#include "runtime/planning/placement.h"

namespace tenon::runtime {

// In the shape that a read of a ref checks, a size that is not checked.
inline constexpr int64_t kAnySize = -1;

// The operands of gather_pages for some positions of a ref.
extern const compiler::Operation kRefPages;
// ref_set for a ref in pages, which the host does itself. The value and the indices are broadcast.
extern const compiler::Operation kRefSetPages;

struct PagedRef {
  std::shared_ptr<PagePool> pool;  // Null for a ref that lies in one buffer.
  int axis = 0;
};

// One for each ref among the parameters. A ref is paged if it grows, or if attention reads it,
// unless some reader could use it where it lies in one buffer and would then need a copy.
std::vector<PagedRef> choose_paged_state(const compiler::Program& program,
                                         const Placement& placement,
                                         const std::vector<compiler::StateAxes>& axes,
                                         const Backend* memory);

compiler::Program with_paged_state(const compiler::Program& program,
                                   const compiler::Environment& environment,
                                   const std::vector<PagedRef>& refs);

// Whether a backend has taken each gather_pages whole, where the pages lie, and in one group with
// its attention.
bool reads_pages_in_place(const compiler::Program& program, const Placement& placement,
                          const Backends& backends, const Backend* memory);

bool is_attention(const compiler::Node& node);

}  // namespace tenon::runtime
