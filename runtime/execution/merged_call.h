// One call of a region for several sessions. See runtime/planning/merging.h.
#pragma once

#include "runtime/execution/frame.h"

namespace tenon::runtime {

// One session's part in a step.
struct Member {
  Frame* frame;
  const int64_t* sizes;  // Of the phase that it is in.
  size_t index;          // In the batch.
};

bool can_merge(const Merge& merge, const Member& member);
// Of two that can.
bool can_merge_together(const Step& step, const Merge& merge, const Member& a, const Member& b);

// Gives each member its results, in the first one's working memory. If the call fails it returns
// false, since only separate calls can say whose operands are at fault. A stop is thrown, and so
// is any failure on a device, which may be that of earlier work.
bool call_merged(const Step& step, const Merge& merge, std::span<const Member> members);

}  // namespace tenon::runtime
