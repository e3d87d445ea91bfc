// Operations that take or give positions.
#include <algorithm>
#include <set>

#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

void check_update(const Application& call) {
  const std::span<const Value> operands = call.operands;
  const std::string& combine = call.attributes.text("combine");
  const bool arithmetic = combine == "add" || combine == "mul";
  if (!arithmetic && combine != "replace" && combine != "max" && combine != "min") {
    fail("combine must be \"replace\", \"add\", \"mul\", \"max\" or \"min\", not \"{}\"", combine);
  }
  common_dtype(operands.first(2), arithmetic ? Takes::kNumbers : Takes::kAny);
  require_broadcasts(call.builder, call[1].shape(),
                     gathered_shape(call, call[0].shape(), operands.subspan(2)));
}

Values with_indices(Values operands, const Values& indices) {
  for (const Value& index : indices) {
    const bool taken = index.dtype() == abstract::int32 || !is_integer(index.dtype());
    operands.push_back(taken ? index : convert(index, abstract::int64));
  }
  return operands;
}

// The positions that a gather or a scatter names, for use on other tensors of the same shape.
struct Positions {
  Values indices;
  int64_t axis;

  Positions(const Application& call, size_t first)
      : indices(call.operands.begin() + first, call.operands.end()),
        axis(call.attributes.integer("axis")) {}

  Value take(Value x) const { return gather(x, indices, axis); }
  Value put(Value x, Value updates, std::string combine) const {
    return scatter(x, updates, indices, axis, std::move(combine));
  }
  // How many updates of each element of x meet a condition.
  Value count(Value x, Value condition) const {
    return put(zeros_like(x), convert(condition, x.dtype()), "add");
  }
};

Value derive_scatter(const Derivation& d) {
  const std::string& combine = d.attributes.text("combine");
  if (combine == "add" || combine == "replace") return linear(d);
  const Positions at(d, 2);
  const Value x = d[0], updates = d[1], one = scalar_like(x, 1);
  if (combine != "mul") {
    const Value keeps = equal(x, d.result), wins = equal(updates, at.take(d.result));
    const Value sum = at.put(masked(keeps, d.dense(0)), masked(wins, d.dense(1)), "add");
    return sum / (convert(keeps, x.dtype()) + at.count(x, wins));
  }
  // The slope at a zero cannot be had by dividing. It is the product of the other updates, among
  // which one more zero stays as a factor, since the second derivative is not zero there.
  const Value is_zero = equal(updates, scalar_like(x, 0)), nonzero = select(is_zero, one, updates);
  const Value zeros = at.take(at.count(x, is_zero));
  const Value other_zero =
      at.take(at.put(zeros_like(x), masked(is_zero, updates), "add")) - updates;
  const Value factor =
      select(equal(zeros, one), one, masked(equal(zeros, scalar_like(x, 2)), other_zero));
  const Value slope =
      select(is_zero, at.take(at.put(x, nonzero, "mul")) * factor, at.take(d.result) / nonzero);
  return at.put(d.dense(0) * at.put(broadcast(one, x.shape()), updates, "mul"), d.dense(1) * slope,
                "add");
}

bool has_no_repeats(Value index) {
  if (element_count(index.shape()) == 1) return true;
  if (const std::optional<Integers> known = known_integers(index)) {
    const std::set<int64_t> distinct(known->begin(), known->end());
    return distinct.size() == known->size() && (distinct.empty() || *distinct.begin() >= 0);
  }
  const Node* const maker = index.producer();
  return maker && (maker->is(kIota) || (maker->is(kReshape) && has_no_repeats(index.operand(0))));
}

Value transpose_scatter(const Transposition& t) {
  const Positions at(t, 2);
  const Value all = t.cotangent;
  if (t.attributes.text("combine") == "add") return t.operand == 0 ? all : at.take(all);
  if (t.operand == 0) return at.put(all, scalar_like(all, 0), "replace");
  // Of the updates to one position, only the last counts.
  const Value taken = at.take(all);
  if (std::ranges::all_of(at.indices, has_no_repeats)) return taken;
  const Value order = reshape(iota(t.builder, element_count(taken.shape())), taken.shape());
  const Value last = at.put(full(t.builder, all.shape(), 0, abstract::int64), order, "replace");
  return masked(equal(at.take(last), order), taken);
}

// The indices from operand `first` on, aligned so that the batch leads the shape that they pick.
// With `own_rows`, one more index goes before them, which picks each instance's part of x.
Values batched_indices(const Batching& b, size_t first, bool own_rows) {
  size_t rank = 0;
  for (size_t i = first; i < b.operands.size(); ++i) rank = std::max(rank, b.shape(i).size());
  Values indices;
  if (own_rows)
    indices.push_back(reshape(iota(b.builder, b.size), prepended(b.size, Shape(rank, 1))));
  for (size_t i = first; i < b.operands.size(); ++i) indices.push_back(b.aligned(i, rank));
  return indices;
}

Value batch_gather(const Batching& b) {
  const int64_t axis = b.attributes.integer("axis");
  if (b.only_first()) return b.apply(b.operands, {{"axis", Dim(axis + 1)}});
  const Value x = b.batched[0] ? move_axis(b[0], 0, axis) : b[0];
  return move_axis(gather(x, batched_indices(b, 1, b.batched[0]), axis), axis, 0);
}

Value batch_scatter(const Batching& b) {
  const int64_t axis = b.attributes.integer("axis");
  const std::string& combine = b.attributes.text("combine");
  if (std::count(b.batched.begin() + 2, b.batched.end(), true) == 0) {
    const Values indices(b.operands.begin() + 2, b.operands.end());
    const size_t rank = gathered_shape(b, b.shape(0), indices).size();
    return scatter(b.lifted(0), b.aligned(1, rank), indices, axis + 1, combine);
  }
  const Value x = move_axis(b.lifted(0), 0, axis);
  const Values indices = batched_indices(b, 2, true);
  Value updates = b.lifted(1);
  Shape shape = b.shape(1);
  const size_t rank = x.rank() - indices.size() + indices[0].rank() - 1;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  updates = move_axis(reshape(updates, prepended(b.size, shape)), 0, axis);
  return move_axis(scatter(x, updates, indices, axis, combine), axis, 0);
}

}  // namespace

Shape gathered_shape(const Application& call, const Shape& shape, std::span<const Value> indices) {
  if (indices.empty()) return shape;
  if (indices.size() > shape.size())
    fail("{} indices are too many for {}", indices.size(), str(shape));
  const int64_t axis = axis_attribute(call, shape.size() - indices.size() + 1);
  Shape picked;
  for (const Value& index : indices) {
    if (index.dtype() != abstract::int64 && index.dtype() != abstract::int32) {
      fail("an index must be i64 or i32, not {}", name(index.dtype()));
    }
    picked = broadcast_shapes(call.builder, picked, index.shape());
  }
  Shape result(shape.begin(), shape.begin() + axis);
  result.insert(result.end(), picked.begin(), picked.end());
  result.insert(result.end(), shape.begin() + axis + indices.size(), shape.end());
  return result;
}

constinit const Operation kGather{
    .word = word("gather"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      if (call.operands.size() < 2) fail("needs at least one index");
      return {Tensor(call[0].dtype(),
                     gathered_shape(call, call[0].shape(), std::span(call.operands).subspan(1)))};
    },
    .derivative = linear,
    .transpose =
        [](const Transposition& t) {
          // A scatter rounds after each update, so a sum of many would stall in a narrow float.
          const Value parts = widened(t.cotangent);
          const Value zeros = full(t.builder, t[0].shape(), 0, parts.dtype());
          return convert(Positions(t, 1).put(zeros, parts, "add"), t.cotangent.dtype());
        },
    .batch = batch_gather,
};

constinit const Operation kScatter{
    .word = word("scatter"),
    .infer = [](const Application& call) -> Types {
      if (call.operands.size() < 3) fail("needs at least one index");
      check_update(call);
      return {call[0].tensor().without_elements()};
    },
    .derivative = derive_scatter,
    .transpose = transpose_scatter,
    .batch = batch_scatter,
};

// The runtime lowers writes to refs to this. In a program it would change an immutable tensor.
constinit const Operation kStore{
    .word = word("store"),
    .infer =
        [](const Application& call) {
          check_update(call);
          return Types();
        },
    .effects = [](const Operation&, const Node& node) -> effects::EffectSet {
      return {node.attributes.text("combine") == "add" ? effects::accum(0) : effects::write(0)};
    },
};

constinit const Operation kNonzero{
    .word = word("nonzero"),
    .infer = [](const Application& call) -> Types {
      if (call[0].dtype() != abstract::boolean) fail("takes bool, not {}", name(call[0].dtype()));
      return {Tensor(abstract::int64, {Dim::unknown()})};
    },
};

Value gather(Value x, const Values& indices, int64_t axis) {
  return x.builder->apply(kGather, with_indices({x}, indices),
                          {{"axis", Dim(normalise_axis(axis, x.rank()))}});
}

Value scatter(Value x, Value updates, const Values& indices, int64_t axis, std::string combine) {
  return x.builder->apply(
      kScatter, with_indices({x, updates}, indices),
      {{"axis", Dim(normalise_axis(axis, x.rank()))}, {"combine", std::move(combine)}});
}

Value nonzero(Value x) { return x.builder->apply(kNonzero, {convert(x, abstract::boolean)}); }

}  // namespace tenon::compiler
