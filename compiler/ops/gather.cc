// Operations that take or give positions.
#include "compiler/ops/rules.h"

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
};

constinit const Operation kScatter{
    .word = word("scatter"),
    .infer = [](const Application& call) -> Types {
      if (call.operands.size() < 3) fail("needs at least one index");
      check_update(call);
      return {call[0].tensor().without_elements()};
    },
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
