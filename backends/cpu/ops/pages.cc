#include "backends/cpu/ops/pages.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

Sequences paged_sequences(Lowering& lowering, const Node& gather) {
  Plan& plan = lowering.plan;
  const Shape shape = lowering.result_shape(gather);
  Sequences sequences{.shape = shape,
                      .elements = dense(plan, lowering.operand(gather, 0)),
                      .pages = {{.table = dense(plan, lowering.operand(gather, 1)),
                                 .skip = lowering.operand(gather, 2)}}};
  if (gather.operands.size() > 3)
    sequences.counts = broadcast(lowering.operand(gather, 3), {shape[0], shape[1], shape[2], 1});
  return sequences;
}

// Attention heeds `counts` only in its values. It computes in float32, and does not round first.
bool is_only_attended(const Graph& graph, const Node& gather) {
  const int value = gather.results[0];
  const auto reads_in_place = [&](int consumer) {
    const Node& node = graph.nodes[consumer];
    if (node.op != "attention" && node.op != "masked_attention") return false;
    const bool is_key = node.operands[1] == value, is_value = node.operands[2] == value;
    return std::ranges::count(node.operands, value) == is_key + is_value &&
           (!is_key || gather.operands.size() == 3);
  };
  return graph.values[value].output < 0 &&
         std::ranges::all_of(graph.values[value].consumers, reads_in_place);
}

template <class Bits>
void zero_unless_finite(char* row, int64_t count, Bits exponent) {
  auto* const elements = reinterpret_cast<Bits*>(row);
  std::replace_if(
      elements, elements + count, [&](Bits x) { return (x & exponent) == exponent; }, 0);
}

void zero_unless_finite(char* row, int64_t count, DType dtype) {
  if (dtype == ffi::float32) return zero_unless_finite<uint32_t>(row, count, 0x7f800000);
  zero_unless_finite<uint16_t>(row, count, dtype == ffi::float16 ? 0x7c00 : 0x7f80);
}

void copy_sequences(const Frame& frame, const Sequences& from, const View& to) {
  from.check(frame);
  const int64_t heads = frame(to.shape[1]), length = frame(to.shape[2]), depth = frame(to.shape[3]);
  const int64_t step = depth * to.width();
  frame.team.for_each(frame(to.shape[0]) * heads, 20 + length * step / 16, [&](int64_t task) {
    const Sequence sequence(frame, from, task / heads, task % heads);
    char* const first = frame.data(to) + task * length * step;
    for (int64_t position = 0, run = 0; position < length; position += run) {
      run = std::min(sequence.run_from(position), length - position);
      std::memcpy(first + position * step, sequence.at(position).data, run * step);
    }
    for (int64_t position = 0; from.counts && position < length; ++position) {
      if (!sequence.counts(position)) zero_unless_finite(first + position * step, depth, to.dtype);
    }
  });
}

void lower_gather_pages(Lowering& lowering, const Node& node) {
  if (is_only_attended(lowering.graph, node)) return;
  const Sequences from = paged_sequences(lowering, node);
  const View to = lowering.allocate_result(node, from.elements.dtype);
  std::vector<View> uses = from.views();
  uses.push_back(to);
  lowering.plan.add("gather pages", uses,
                    [from, to](const Frame& frame) { copy_sequences(frame, from, to); });
  const DType wanted = lowering.graph.result(node).dtype;
  if (is_narrow_float(wanted)) lowering.define(node, lowering.stored_as(to, wanted));
}

const char* decline_gather_pages(const Graph& graph, const Node& node) {
  const DType from = graph.operand(node, 0).dtype, to = graph.result(node).dtype;
  const auto widens = [](DType a, DType b) { return is_narrow_float(a) && b == ffi::float32; };
  if (from != to && !widens(from, to) && !widens(to, from))
    return "it converts only between float32 and narrow floats";
  if (widens(to, from) && node.operands.size() > 3 && !is_only_attended(graph, node))
    return "it does not both round and guard";
  return node.operands.size() > 3 ? unless_float(graph, node) : nullptr;
}

constexpr Operation kPageOperations[] = {
    {.name = "gather_pages", .lower = lower_gather_pages, .decline = decline_gather_pages},
};

int64_t read_index(const char* address) {
  int64_t index = 0;
  std::memcpy(&index, address, sizeof index);
  return index;
}

}  // namespace

std::vector<View> Sequences::views() const {
  std::vector<View> all{elements};
  if (pages) all.insert(all.end(), {pages->table, pages->skip});
  if (counts) all.push_back(*counts);
  return all;
}

void Sequences::check(const Frame& frame) const {
  const int64_t length = frame(shape[2]);
  if (!pages || length == 0) return;
  const int64_t count = frame(elements.shape[0]), page_length = frame(elements.shape[2]);
  const int64_t width = frame(pages->table.shape[1]), skip = read_index(frame.data(pages->skip));
  if (skip < 0 || skip > width * page_length - length)
    throw ffi::Error("IndexError", "the sequence leaves the pages that its table lists");
  const int64_t* const table = frame.data<int64_t>(pages->table);
  const int64_t first = skip / page_length, end = divide_up(skip + length, page_length);
  for (int64_t item = 0; item < frame(shape[0]); ++item) {
    for (const int64_t page : std::span(table + item * width + first, end - first)) {
      if (page < -count || page >= count)
        throw ffi::Error("IndexError", "the pool has no page " + std::to_string(page));
    }
  }
}

Sequences sequences_of(Lowering& lowering, const Node& attention, size_t operand) {
  const int value = attention.operands[operand];
  if (!lowering.is_defined(value))
    return paged_sequences(lowering, lowering.graph.nodes[lowering.graph.values[value].producer]);
  return {.shape = lowering.view(value).shape, .elements = lowering.view(value)};
}

Sequence::Sequence(const Frame& frame, const Sequences& all, int64_t item, int64_t head)
    : first_(frame.lines(all.elements)) {
  const View& x = all.elements;
  if (frame(x.shape[3]) == 1) first_.column = x.width();
  first_.data += head * frame(x.strides[1]) * x.width();
  if (all.counts) {
    const Shape& strides = all.counts->strides;
    counts_ = frame.data(*all.counts) + item * frame(strides[0]) + head * frame(strides[1]);
    counts_step_ = frame(strides[2]);
  }
  if (!all.pages) {
    first_.data += item * frame(x.strides[0]) * x.width();
    return;
  }
  table_ = frame.data<int64_t>(all.pages->table) + item * frame(all.pages->table.shape[1]);
  skip_ = read_index(frame.data(all.pages->skip));
  page_count_ = frame(x.shape[0]);
  page_length_ = frame(x.shape[2]);
  page_bytes_ = frame(x.strides[0]) * x.width();
}

Operations page_operations() { return kPageOperations; }

}  // namespace tenon::cpu
