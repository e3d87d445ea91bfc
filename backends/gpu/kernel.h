// Writes one kernel, in the C that CUDA and OpenCL share.
//
// Its threads form teams of `width`, and each team has one task: an element, a row, a tile. The
// code sees `task`, its `lane` in the team, and `live`, which is false in the teams that pad the
// last group. Those repeat the last task, so that they reach every barrier, and must write nothing.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/planner.h"
#include "backends/gpu/scalars.h"
#include "backends/gpu/text.h"

namespace tenon::gpu {

using Names = std::vector<std::string>;

// An element's position, both on each axis and in row-major order. The device's compiler drops
// whichever goes unused.
struct Index {
  Names axes;
  std::string flat;
};

class Kernel {
 public:
  Kernel(Planner& planner, const Size& tasks, int width = 1);

  // Adds statements; see `splice`. What was computed inside braces is forgotten when they close.
  template <class... Pieces>
  void code(std::string_view pattern, const Pieces&... pieces) {
    write(splice(pattern, pieces...));
  }
  // The name of a constant with this value.
  std::string let(const std::string& type, const std::string& value);
  // Declares an array that the group shares.
  void share(const std::string& type, const std::string& name, int64_t length);
  // Leaves in every lane's `variable` the combination of the team's. The whole group must get here.
  void reduce(const std::string& variable, const std::string& type, const std::string& combine,
              int width);

  // A literal or an argument, of type `idx`.
  std::string size(const Size& size);
  // Always an argument, of type `long`.
  std::string argument(const Size& size);
  std::string pointer(int buffer, DType dtype);
  // The pointer to a root's result, which is dense.
  std::string result(const Node& root);
  // An element in memory, which can be assigned to.
  std::string at(const View& layout, DType dtype, const Names& axes);

  Index unravel(const std::string& flat, const Sizes& shape);
  Index ravel(Names axes, const Sizes& shape);
  // The position in a tensor of shape `from` that broadcasts to `index` in one of shape `to`.
  Index unbroadcast(const Index& index, const Sizes& to, const Sizes& from);

  // The name of an element, as it is stored: loaded if the tensor has memory, and else computed.
  std::string element(int tensor, const Index& index);
  std::string element(int tensor, Names axes);
  std::string wide_element(int tensor, const Index& index);
  // Computes an element of a pointwise node, even if it is a root.
  std::string compute(const Node& node, const Index& index);
  // Says that an element is at hand under that name.
  void provide(int tensor, const Index& index, const std::string& name);

  // The positions that the index operands of a gather or a scatter, from `first` on, select at
  // `index` in their common shape. Reports those that are out of range; `valid` names whether none
  // is.
  struct Selection {
    Names axes;
    std::string valid;
  };
  Selection select(const Node& node, size_t first, const Index& index, const Sizes& shape);

  // Adds the kernel to the plan, to run when `enabled` is 1.
  void launch(const Size& enabled = 1);

 private:
  struct Known {
    std::string name;
    int depth;
  };

  void write(std::string_view text);
  std::string fresh_name() { return splice("v$", name_count_++); }
  std::string load(int tensor, const Index& index);

  std::string elementwise(const Node& node, const Index& index);
  Index source_of_view(const Node& node, const Index& index);
  std::string concat(const Node& node, const Index& index);
  std::string pad(const Node& node, const Index& index);
  std::string windows(const Node& node, const Index& index);
  std::string gather(const Node& node, const Index& index);
  std::string rotary(const Node& node, const Index& index);
  std::string resample(const Node& node, const Index& index);
  std::string gather_pages(const Node& node, const Index& index);
  std::string dequantize(const Node& node, const Index& index);
  std::string decode_blocks(const Node& node, const Index& index);
  // A position on an axis from an index that may be negative. Reports one that is out of range.
  void select_on_axis(Selection& selection, const std::string& given, int64_t axis,
                      const Size& length);
  std::string element_if(const std::string& condition, int tensor, Names axes,
                         const std::string& otherwise);

  Planner& planner_;
  const Dataflow& flow_;
  Size groups_;
  std::vector<int> buffers_;
  Sizes sizes_;
  std::string declarations_, body_;
  std::map<std::string, Known> known_;
  int depth_ = 1, name_count_ = 0;
};

// The items from `begin` up to `end`.
template <class Item>
std::vector<Item> part(const std::vector<Item>& items, size_t begin, size_t end = SIZE_MAX) {
  return {items.begin() + begin, items.begin() + std::min(end, items.size())};
}

template <class Item>
std::vector<Item> join(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The threads for a team that walks that many neighbouring elements, a few to each.
int team_width(const Size& length, int elements_per_lane);

}  // namespace tenon::gpu
