// Choosing the state that lies in pages.
#include "runtime/planning/paging.h"

#include <algorithm>

#include "compiler/ops/pages.h"
#include "compiler/ops/rules.h"
#include "compiler/passes/in_place.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

// As many keys as the CPU's widest product takes at once. A page of few elements is made longer.
constexpr int64_t kShortestPage = 64, kLeastPageBytes = 4096;
constexpr int64_t kMostPositionElements = 1 << 20;
constexpr int kKeyAxis = 2;

struct Reader {
  const Node* node;
  size_t operand;
};

class Readers {
 public:
  explicit Readers(const Program& program) {
    for_each_node(program.main, [&](const Node& node) {
      for (size_t i = 0; i < node.operands.size(); ++i)
        readers_[node.operands[i]].push_back({&node, i});
    });
  }

  std::span<const Reader> of(ValueId id) const {
    const auto found = readers_.find(id);
    return found == readers_.end() ? std::span<const Reader>() : found->second;
  }

 private:
  std::unordered_map<ValueId, std::vector<Reader>> readers_;
};

bool takes_keys_or_values(const Reader& reader) {
  return is_attention(*reader.node) && (reader.operand == 1 || reader.operand == 2);
}

class PagingChoice {
 public:
  PagingChoice(const Program& program, const Placement& placement)
      : program_(program), placement_(placement), readers_(program) {}

  // The axis to page a ref along, if it should be.
  std::optional<int> axis_for(ValueId ref, const StateAxes& axes) const {
    std::optional<int> axis;
    for (const Reader& use : readers_.of(ref)) {
      const Node& node = *use.node;
      if (node.is(kRefAppend)) axis = node.attributes.integer("axis");
      if (node.is(kRefGet) && !axis && is_attended(node.results[0], /*depth=*/0)) axis = kKeyAxis;
    }
    if (!axis || axis == 0 || axes.rows.value_or(0) != 0 || axes.length.value_or(*axis) != axis)
      return std::nullopt;
    const auto suits = [&](const Reader& use) { return suits_pages(*use.node, *axis); };
    return std::ranges::all_of(readers_.of(ref), suits) ? axis : std::nullopt;
  }

 private:
  // Through what gather_pages does as well: a slice, a conversion, and the guard of hidden values.
  bool is_attended(ValueId id, int depth) const {
    return std::ranges::any_of(readers_.of(id), [&](const Reader& reader) {
      const Node& node = *reader.node;
      const bool passes_on = node.is(kSlice) || node.is(kConvert) || node.is(kSelect);
      return takes_keys_or_values(reader) ||
             (passes_on && depth < 3 && is_attended(node.results[0], depth + 1));
    });
  }

  bool suits_pages(const Node& access, int axis) const {
    const Attributes& attributes = access.attributes;
    if (access.is(kRefAppend) || access.is(kRefKeep)) return attributes.integer("axis") == axis;
    if (access.is(kRefSelect)) return attributes.integer("axis") == 0;
    if (access.is(kRefSet)) return axis == kKeyAxis && attributes.dims("steps") == Shape(4, 1);
    if (!access.is(kRefGet)) return access.is(kRefAssign);
    return std::ranges::all_of(readers_.of(access.results[0]), [&](const Reader& reader) {
      const auto placed = placement_.find(reader.node);
      const bool needs_copy_anyway =
          placed == placement_.end() || !placed->second.takes_strides(reader.operand);
      return needs_copy_anyway || (takes_keys_or_values(reader) && axis == kKeyAxis) ||
             cuts_only(*reader.node, axis);
    });
  }

  bool cuts_only(const Node& node, int axis) const {
    if (!node.is(kSlice)) return false;
    Shape whole = program_.tensor(node.operands[0]).shape();
    whole[axis] = node.attributes.dims("shape")[axis];
    return whole == node.attributes.dims("shape") &&
           node.attributes.dims("steps") == Shape(whole.size(), 1);
  }

  const Program& program_;
  const Placement& placement_;
  const Readers readers_;
};

// Nothing unless the size of a position is known.
std::optional<PageShape> page_shape(const Tensor& type, int axis) {
  const Shape& shape = type.shape();
  const auto heads = element_count(Shape(shape.begin() + 1, shape.begin() + axis)).constant();
  const auto depth = element_count(Shape(shape.begin() + axis + 1, shape.end())).constant();
  const auto is_usable = [](std::optional<int64_t> count) {
    return count > 0 && count <= kMostPositionElements;
  };
  if (!is_usable(heads) || !is_usable(depth) || !is_usable(*heads * *depth)) return std::nullopt;
  PageShape page{.dtype = type.dtype(), .heads = *heads, .length = kShortestPage, .depth = *depth};
  while (page.bytes() < kLeastPageBytes) page.length *= 2;
  return page;
}

}  // namespace

bool is_attention(const Node& node) { return node.is(kAttention) || node.is(kMaskedAttention); }

std::vector<PagedRef> choose_paged_state(const Program& program, const Placement& placement,
                                         const std::vector<StateAxes>& axes,
                                         const Backend* memory) {
  const PagingChoice choice(program, placement);
  std::vector<PagedRef> refs;
  for (const ValueId id : program.main.parameters) {
    const auto* type = program.type(id).get_if<abstract::Ref>();
    if (!type) continue;
    const std::optional<int> axis = choice.axis_for(id, axes[refs.size()]);
    const std::optional<PageShape> page =
        axis ? page_shape(type->contents.as<Tensor>(), *axis) : std::nullopt;
    PagedRef paged;
    if (page) {
      const auto alike = std::ranges::find_if(
          refs, [&](const PagedRef& other) { return other.pool && other.pool->shape() == *page; });
      paged = {alike == refs.end() ? std::make_shared<PagePool>(*page, memory) : alike->pool,
               *axis};
    }
    refs.push_back(std::move(paged));
  }
  return refs;
}

bool reads_pages_in_place(const Program& program, const Placement& placement,
                          const Backends& backends, const Backend* memory) {
  const Readers readers(program);
  bool holds = true;
  for_each_node(program.main, [&](const Node& node) {
    if (!node.is(kRefPages)) return;
    for (const Reader& gather : readers.of(node.results[0])) {
      holds = holds && gather.node->is(kGatherPages) &&
              backends[placement.at(gather.node).backend]->memory() == memory;
      for (const Reader& reader : readers.of(gather.node->results[0])) {
        if (!takes_keys_or_values(reader)) continue;
        const Assignment &pages = placement.at(gather.node), &attention = placement.at(reader.node);
        holds &= pages.backend == attention.backend && pages.group == attention.group;
      }
    }
  });
  return holds;
}

}  // namespace tenon::runtime
