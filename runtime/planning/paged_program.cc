// Rewriting a program for state that lies in pages.
#include "compiler/ops/pages.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "compiler/passes/hidden_values.h"
#include "compiler/passes/rewriter.h"
#include "runtime/planning/paging.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

bool are_float32_and_half(DType a, DType b) {
  if (a.bits < b.bits) std::swap(a, b);
  return a == abstract::float32 && is_floating(b) && b.bits == 16;
}

// Each read of a paged ref becomes a gather_pages. A slice or a conversion of one that is still
// current becomes another, and attention gets its own just before it, so that a backend sees both
// together. Those that nothing then needs are removed.
class PagedRewriter {
 public:
  PagedRewriter(const Program& program, const std::vector<PagedRef>& refs) {
    auto next = refs.begin();
    for (const ValueId id : program.main.parameters) {
      if (!program.type(id).is<abstract::Ref>()) continue;
      if (next->pool) refs_[id] = {.paging = *next};
      ++next;
    }
  }

  std::optional<Values> operator()(Rewriter& rewriter, const Node& node) {
    note_writes(node);
    if (!node.regions.empty()) {
      Values results = rewriter.copy(node);
      note_writes(node);
      return results;
    }
    if (node.operands.empty()) return std::nullopt;
    if (refs_.contains(node.operands[0])) {
      if (node.is(kRefGet)) return Values{read_whole(rewriter, node)};
      if (node.is(kRefSet)) return write(rewriter, node);
    }
    if (node.is(kSlice) || node.is(kConvert)) return read_part(rewriter, node);
    if (is_attention(node)) return attend(rewriter, node);
    return std::nullopt;
  }

 private:
  struct State {
    PagedRef paging;
    int writes = 0;
    int overwrites = 0;  // Those that are not appends, which leave what was read where it is.
  };

  struct Read {
    const State* state;
    int writes, overwrites;  // Of its ref, when it was read.
    Value ref;
    Shape whole;
    Dim start, length;
    DType dtype;
    Value counts = {};
  };

  void note_writes(const Node& node) {
    for (const effects::Effect& effect : effects_of(node)) {
      const auto written = refs_.find(static_cast<ValueId>(effect.variable()));
      if (!effect.kind().mutates || written == refs_.end()) continue;
      ++written->second.writes;
      if (!node.is(kRefAppend)) ++written->second.overwrites;
    }
  }

  std::optional<Read> current_read(Value x) const {
    const auto found = reads_.find(x.id);
    const bool is_current =
        found != reads_.end() && found->second.overwrites == found->second.state->overwrites;
    return is_current ? std::optional(found->second) : std::nullopt;
  }

  static Pages pages_of(const Read& read) {
    const PagePool& pool = *read.state->paging.pool;
    const PageShape& page = pool.shape();
    // The first position may lie anywhere in its page.
    const Dim width = floor_div(read.length + page.length - 1, page.length) + 1;
    Shape checked = read.whole;
    if (read.writes != read.state->writes) checked[read.state->paging.axis] = kAnySize;
    const Values parts = read.ref.builder->apply_all(
        kRefPages, {read.ref},
        {{"start", read.start},
         {"width", width},
         {"pool", Shape{pool.capacity(), page.heads, page.length, page.depth}},
         {"shape", checked}});
    return {.pool = parts[0], .table = parts[1], .skip = parts[2], .counts = read.counts};
  }

  Value gather(const Read& read, const Pages& pages) {
    Shape shape = read.whole;
    shape[read.state->paging.axis] = read.length;
    const Value gathered = reshape(gather_pages(pages, read.length, read.dtype), shape);
    reads_.emplace(gathered.id, read);
    return gathered;
  }

  // The plain read stays, for the sizes that it names.
  Value read_whole(Rewriter& rewriter, const Node& node) {
    const State& state = refs_.at(node.operands[0]);
    const Value sized = rewriter.copy(node)[0];
    const Read read{.state = &state,
                    .writes = state.writes,
                    .overwrites = state.overwrites,
                    .ref = rewriter.value(node.operands[0]),
                    .whole = sized.shape(),
                    .length = sized.dim(state.paging.axis),
                    .dtype = sized.dtype()};
    return gather(read, pages_of(read));
  }

  std::optional<Values> read_part(Rewriter& rewriter, const Node& node) {
    const Value x = rewriter.value(node.operands[0]);
    std::optional<Read> read = current_read(x);
    if (!read) return std::nullopt;
    const Attributes attributes = rewriter.attributes(node);
    if (node.is(kConvert)) {
      const DType held = contents(read->ref).dtype();
      read->dtype = attributes.dtype();
      if (x.dtype() != held || !are_float32_and_half(held, read->dtype)) return std::nullopt;
    } else {
      const int axis = read->state->paging.axis;
      Shape cut = x.shape();
      cut[axis] = attributes.dims("shape")[axis];
      if (cut != attributes.dims("shape") || attributes.dims("steps") != Shape(x.rank(), 1))
        return std::nullopt;
      read->start += attributes.dims("starts")[axis];
      read->length = cut[axis];
    }
    return Values{gather(*read, pages_of(*read))};
  }

  std::optional<Values> attend(Rewriter& rewriter, const Node& node) {
    Values operands = rewriter.values(node.operands);
    std::vector<std::tuple<size_t, Read, Pages>> paged;
    for (const size_t i : {1, 2}) {
      const GuardedValues parts = i == 2 ? without_guard(operands[i]) : GuardedValues{operands[i]};
      std::optional<Read> read = current_read(parts.values);
      if (!read || read->state->paging.axis != 2) continue;
      read->counts = parts.counts;
      paged.emplace_back(i, *read, pages_of(*read));
    }
    for (const auto& [i, read, pages] : paged) operands[i] = gather(read, pages);
    return rewriter.builder().apply_all(*node.op, operands, rewriter.attributes(node));
  }

  static Values write(Rewriter& rewriter, const Node& node) {
    Builder& builder = rewriter.builder();
    Values operands = rewriter.values(node.operands);
    const Attributes attributes = rewriter.attributes(node);
    const std::span<Value> indices = std::span(operands).subspan(2);
    Shape picked;
    for (const Value& index : indices) picked = broadcast_shapes(builder, picked, index.shape());
    for (Value& index : indices) index = broadcast(index, picked);
    const Application call{builder, kRefSet, operands, attributes};
    const Shape window = transposed_shape(call, attributes.dims("shape"));
    operands[1] = broadcast(operands[1], gathered_shape(call, window, indices));
    return builder.apply_all(kRefSetPages, operands, attributes);
  }

  std::unordered_map<ValueId, State> refs_;  // By the source's value.
  std::unordered_map<ValueId, Read> reads_;  // By the new program's.
};

}  // namespace

constinit const Operation kRefPages{
    .word = {"ref_pages", "ref", "start:size width:size pool:ints shape:sizes",
             "The pool, `width` pages of each row from a position on, and where in the first page "
             "that lies. The ref's shape is checked."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      const Attributes& attributes = call.attributes;
      return {Tensor(contents(call[0]).dtype(), attributes.dims("pool")),
              Tensor(abstract::int64, {attributes.dims("shape")[0], attributes.dim("width")}),
              Tensor(abstract::int64, {})};
    },
    .effects = [](const Operation&, const Node&) -> effects::EffectSet {
      return {effects::read(0)};
    },
};

constinit const Operation kRefSetPages{
    .word = {"ref_set_pages", "ref value indices*",
             "starts:sizes steps:sizes shape:sizes permutation:ints axis:int",
             "As ref_set, for a ref in pages."},
    .form = Form::kHost,
    .infer = [](const Application&) { return Types(); },
    .effects = writes_first_operand,
};

Program with_paged_state(const Program& program, const Environment& environment,
                         const std::vector<PagedRef>& refs) {
  PagedRewriter rule(program, refs);
  return rewrite(program, environment, std::ref(rule));
}

}  // namespace tenon::runtime
