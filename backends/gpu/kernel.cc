#include "backends/gpu/kernel.h"

#include <algorithm>
#include <bit>

namespace tenon::gpu {
namespace {

constexpr int kWarp = 32;

template <class Item>
size_t position_or_append(std::vector<Item>& items, const Item& item) {
  const size_t position = std::ranges::find(items, item) - items.begin();
  if (position == items.size()) items.push_back(item);
  return position;
}

}  // namespace

int team_width(const Size& length, int elements_per_lane) {
  if (!length.constant()) return kWarp;
  const int64_t lanes = std::clamp<int64_t>(*length.constant() / elements_per_lane, 1, kGroupSize);
  return std::bit_ceil<uint32_t>(lanes);
}

Kernel::Kernel(Planner& planner, const Size& tasks, int width)
    : planner_(planner), flow_(planner.flow), groups_(ceil_div(tasks, kGroupSize / width)) {
  code(R"(const idx team = (idx)GROUP * $0 + THREAD / $1, lane = THREAD % $1;
          const bool live = team < $2;
          const idx task = live ? team : $2 - 1;)",
       kGroupSize / width, width, size(tasks));
}

void Kernel::write(std::string_view text) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    body_.append(2 * (depth_ - line.starts_with('}')), ' ').append(line).push_back('\n');
    for (const char c : line) {
      depth_ += (c == '{') - (c == '}');
      if (c != '}') continue;
      std::erase_if(known_, [&](const auto& known) { return known.second.depth > depth_; });
    }
  }
}

std::string Kernel::let(const std::string& type, const std::string& value) {
  const auto [found, is_new] = known_.emplace(type + " " + value, Known{"", depth_});
  if (is_new) {
    found->second.name = fresh_name();
    code("const $ $ = $;", type, found->second.name, value);
  }
  return found->second.name;
}

void Kernel::share(const std::string& type, const std::string& name, int64_t length) {
  declarations_ += splice("  SHARED $ $[$];\n", type, name, std::max<int64_t>(length, 1));
}

void Kernel::reduce(const std::string& variable, const std::string& type,
                    const std::string& combine, int width) {
  if (width > 1) code("TEAM_REDUCE($, $, $, $);", type, variable, std::min(width, kWarp), combine);
  if (width <= kWarp) return;
  const std::string totals = fresh_name();
  share(type, totals, kGroupSize / kWarp);
  code(R"(if (THREAD % $3 == 0) $1[THREAD / $3] = $0;
          BARRIER();
          $0 = $1[THREAD / $4 * $5];
          for (int warp = 1; warp < $5; ++warp) $0 = $2($0, $1[THREAD / $4 * $5 + warp]);)",
       variable, totals, combine, kWarp, width, width / kWarp);
}

std::string Kernel::size(const Size& size) {
  const std::optional<int64_t> constant = size.constant();
  if (constant && *constant >= 0 && *constant <= INT32_MAX) return std::to_string(*constant);
  return "(idx)" + argument(size);
}

std::string Kernel::argument(const Size& size) {
  return splice("size$", position_or_append(sizes_, size));
}

std::string Kernel::pointer(int buffer, DType dtype) {
  return splice("((GLOBAL $0*)(buffer$1 + offset$1))", stored_type(dtype),
                position_or_append(buffers_, buffer));
}

std::string Kernel::result(const Node& root) {
  return pointer(planner_.storage(root.results[0]).buffer, flow_.result(root).dtype);
}

std::string Kernel::at(const View& layout, DType dtype, const Names& axes) {
  std::string position = size(layout.offset);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    position += splice(" + ($) * $", axes[axis], size(layout.strides[axis]));
  }
  return splice("$[$]", pointer(layout.buffer, dtype), position);
}

Index Kernel::unravel(const std::string& flat, const Sizes& shape) {
  const bool is_name = flat.find_first_of(" (") == std::string::npos;
  Index index{Names(shape.size(), "0"), is_name ? flat : let("idx", flat)};
  size_t outermost = 0;
  while (outermost < shape.size() && shape[outermost] == 1) ++outermost;
  std::string rest = index.flat;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    if (shape[axis] == 1 || shape[axis] == 0) continue;
    index.axes[axis] = rest;
    if (axis == outermost) break;
    index.axes[axis] = let("idx", splice("(uidx)$ % (uidx)$", rest, size(shape[axis])));
    rest = let("idx", splice("(uidx)$ / (uidx)$", rest, size(shape[axis])));
  }
  return index;
}

Index Kernel::ravel(Names axes, const Sizes& shape) {
  std::string flat = "0";
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].find(' ') != std::string::npos) axes[axis] = let("idx", axes[axis]);
    if (shape[axis] == 1) continue;
    flat = flat == "0" ? axes[axis] : splice("($) * $ + $", flat, size(shape[axis]), axes[axis]);
  }
  return {std::move(axes), let("idx", flat)};
}

Index Kernel::unbroadcast(const Index& index, const Sizes& to, const Sizes& from) {
  if (to == from) return index;
  Names axes = part(index.axes, to.size() - from.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) {
      axes[axis] = "0";
    } else if (!from[axis].constant() && from[axis] != to[to.size() - from.size() + axis]) {
      axes[axis] = splice("$ == 1 ? 0 : $", size(from[axis]), axes[axis]);
    }
  }
  return ravel(std::move(axes), from);
}

void Kernel::launch(const Size& enabled) {
  std::string parameters;
  for (size_t i = 0; i < buffers_.size(); ++i) parameters += splice(", GLOBAL char* buffer$", i);
  for (size_t i = 0; i < buffers_.size(); ++i) parameters += splice(", long offset$", i);
  for (size_t i = 0; i < sizes_.size(); ++i) parameters += splice(", long size$", i);
  planner_.add_kernel(
      splice("($) {\n  BEGIN();\n$$}\n", parameters.erase(0, 2), declarations_, body_),
      groups_ * enabled, buffers_, sizes_);
}

}  // namespace tenon::gpu
