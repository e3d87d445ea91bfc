#include <algorithm>

#include "compiler/ir/folding.h"
#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

using Simpler = std::optional<Value>;

bool made_by(Value x, const Operation& op) { return x.producer() && x.producer()->is(op); }

Simpler same_shape(const Application& call, const Type& result) {
  return call[0].shape() == result.as<Tensor>().shape() ? Simpler(call[0]) : std::nullopt;
}

void require_slice_within(Builder& builder, const Dim& start, const Dim& step, const Dim& length,
                          const Dim& size) {
  const auto at_most = [&](const Dim& a, const Dim& b) {
    builder.require(a, Relation::kLessEqual, b, "the slice leaves the tensor");
  };
  // An empty slice reads nothing, so it may start anywhere.
  const Dim reads = min(length, 1), last = start + (length - 1) * step;
  if (!proves_less_equal(0, start)) at_most(0, reads * start);
  if (!proves_less_equal(last + 1, size)) at_most(reads * (last + 1), size);
  if (proves_less_equal(0, step)) return;
  at_most(0, reads * last);
  at_most(reads * (start + 1), size);
}

// Puts zeros back round and between the elements that were taken.
Value transpose_slice(const Transposition& t) {
  Value x = t.cotangent;
  const Shape &starts = t.attributes.dims("starts"), &steps = t.attributes.dims("steps");
  Shape low(x.rank()), high(x.rank());
  Integers interior(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim length = x.dim(axis), &whole = t.shape()[axis];
    const int64_t step = steps[axis].constant().value_or(0);
    if (step == 0) {
      Shape shape = x.shape();
      shape[axis] = whole;
      const Value positions =
          iota(t.builder, length) * size(t.builder, steps[axis]) + size(t.builder, starts[axis]);
      x = scatter(full(t.builder, shape, 0, x.dtype()), x, {positions}, axis, "add");
      continue;
    }
    if (step < 0) x = flip(x, axis);
    interior[axis] = length == 1 ? 0 : std::abs(step) - 1;
    low[axis] = step < 0 ? starts[axis] + max(length - 1, 0) * step : starts[axis];
    high[axis] = whole - low[axis] - length - interior[axis] * max(length - 1, 0);
  }
  return pad(x, scalar_like(x, 0), low, high, interior);
}

Value transpose_concat(const Transposition& t) {
  const int64_t axis = t.attributes.integer("axis");
  Dim start = 0;
  for (size_t i = 0; i < t.operand; ++i) start += t[i].dim(axis);
  return slice_axis(t.cotangent, axis, start, t.shape()[axis]);
}

// Transposing each operand apart would add up the sizes before it again.
Values pull_back_concat(const Pullback& p) {
  const int64_t axis = p.attributes.integer("axis");
  Values parts(p.operands.size());
  Dim start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (p.wanted[i]) parts[i] = slice_axis(p.cotangent, axis, start, p[i].dim(axis));
    start += p[i].dim(axis);
  }
  return parts;
}

Value transpose_pad(const Transposition& t) {
  if (t.operand == 1) {
    const Value inside = full(t.builder, t[0].shape(), 0, abstract::boolean);
    return masked(t.apply({inside, scalar_like(inside, 1)}), t.cotangent);
  }
  Shape steps = t.attributes.dims("interior");
  for (Dim& step : steps) step += 1;
  return slice(t.cotangent, t.attributes.dims("low"), steps, t.shape());
}

Value batch_pad(const Batching& b) {
  if (!b.only_first()) return {};
  return b.apply(b.operands,
                 {b.extended("low", 0), b.extended("high", 0), b.extended("interior", 0)});
}

}  // namespace

Shape sliced_shape(const Application& call, const Shape& shape) {
  const Shape& starts = axes_attribute(call, "starts", shape.size());
  const Shape& steps = axes_attribute(call, "steps", shape.size());
  axes_attribute(call, "shape", shape.size());
  const Shape& lengths = shape_attribute(call);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_unknown()) continue;  // A ref's growing axis, which the runtime checks.
    require_slice_within(call.builder, starts[axis], steps[axis], lengths[axis], shape[axis]);
  }
  return lengths;
}

Shape transposed_shape(const Application& call, const Shape& shape) {
  const Integers permutation = call.attributes.integers("permutation");
  if (!std::ranges::is_permutation(permutation, range(shape.size()))) {
    fail("{} is not a permutation of {} axes", str(as_dims(permutation)), shape.size());
  }
  Shape result;
  for (const int64_t axis : permutation) result.push_back(shape[axis]);
  return result;
}

constinit const Operation kCopy{
    .word = word("copy"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types { return {call[0].tensor().without_elements()}; },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return t.cotangent; },
    .batch = over_leading_axes,
};

constinit const Operation kReshape{
    .word = word("reshape"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      const Shape& shape = shape_attribute(call);
      const Dim before = element_count(call[0].shape()), after = element_count(shape);
      if (before != after) {
        require_equal(call, before, after,
                      fmt::format("cannot reshape {} to {}", call[0].tensor().str(), str(shape)));
      }
      return {Tensor(call[0].dtype(), shape)};
    },
    .simplify = [](const Application& call, const Type& result) -> Simpler {
      const Shape& shape = result.as<Tensor>().shape();
      if (call[0].shape() == shape) return call[0];
      if (made_by(call[0], kReshape)) return reshape(call[0].operand(0), shape);
      if (!call[0].constant() || !constants_of(shape)) return std::nullopt;
      Constant shared = *call[0].constant();
      shared.shape = *constants_of(shape);
      return call.builder.constant(std::move(shared));
    },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return reshape(t.cotangent, t.shape()); },
    .batch = [](const Batching& b) { return b.apply(b.operands, {b.extended("shape", b.size)}); },
};

constinit const Operation kTranspose{
    .word = word("transpose"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      return {Tensor(call[0].dtype(), transposed_shape(call, call[0].shape()))};
    },
    .simplify = [](const Application& call, const Type&) -> Simpler {
      Integers permutation = call.attributes.integers("permutation");
      if (std::ranges::is_sorted(permutation)) return call[0];
      if (!made_by(call[0], kTranspose)) return std::nullopt;
      const Integers first = call[0].producer()->attributes.integers("permutation");
      for (int64_t& axis : permutation) axis = first[axis];
      return transpose(call[0].operand(0), permutation);
    },
    .derivative = linear,
    .transpose =
        [](const Transposition& t) {
          return transpose(t.cotangent, inverse(t.attributes.integers("permutation")));
        },
    .batch =
        [](const Batching& b) {
          Integers permutation{0};
          for (const int64_t axis : b.attributes.integers("permutation"))
            permutation.push_back(axis + 1);
          return transpose(b[0], permutation);
        },
};

constinit const Operation kBroadcast{
    .word = word("broadcast"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      require_broadcasts(call.builder, call[0].shape(), shape_attribute(call));
      return {Tensor(call[0].dtype(), call.attributes.dims("shape"))};
    },
    .simplify = [](const Application& call, const Type& result) -> Simpler {
      if (!made_by(call[0], kBroadcast)) return same_shape(call, result);
      return broadcast(call[0].operand(0), result.as<Tensor>().shape());
    },
    .derivative = linear,
    .transpose = [](const Transposition& t) { return t.cotangent; },
    .batch =
        [](const Batching& b) {
          const Shape& shape = b.attributes.dims("shape");
          return broadcast(b.aligned(0, shape.size()), prepended(b.size, shape));
        },
};

constinit const Operation kSlice{
    .word = word("slice"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      return {Tensor(call[0].dtype(), sliced_shape(call, call[0].shape()))};
    },
    .simplify =
        [](const Application& call, const Type& result) {
          const bool forwards = call.attributes.dims("steps") == Shape(call[0].rank(), 1);
          return forwards ? same_shape(call, result) : std::nullopt;
        },
    .derivative = linear,
    .transpose = transpose_slice,
    .batch =
        [](const Batching& b) {
          return b.apply(b.operands, {b.extended("starts", 0), b.extended("steps", 1),
                                      b.extended("shape", b.size)});
        },
};

constinit const Operation kConcat{
    .word = word("concat"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      const DType dtype = common_dtype(call.operands, Takes::kAny);
      Shape shape = call[0].shape();
      const int64_t axis = axis_attribute(call, shape.size());
      for (const Value& operand : std::span(call.operands).subspan(1)) {
        require_rank(operand, shape.size(), "each operand");
        for (int i = 0; i < operand.rank(); ++i) {
          if (i == axis) continue;
          require_equal(call, shape[i], operand.dim(i), "the operands differ off the joined axis");
          if (operand.dim(i).constant()) shape[i] = operand.dim(i);
        }
        shape[axis] += operand.dim(axis);
      }
      return {Tensor(dtype, shape)};
    },
    .simplify = [](const Application& call, const Type&) -> Simpler {
      const int64_t axis = call.attributes.integer("axis");
      Values kept = call.operands;
      std::erase_if(kept, [&](Value operand) { return operand.dim(axis) == 0; });
      if (kept.size() == 1) return kept[0];
      if (kept.empty() || kept.size() == call.operands.size()) return std::nullopt;
      return concat(kept, axis);
    },
    .derivative = linear,
    .transpose = transpose_concat,
    .pullback = pull_back_concat,
    .batch = with_shifted_axes,
};

constinit const Operation kPad{
    .word = word("pad"),
    .form = Form::kRearranging,
    .infer = [](const Application& call) -> Types {
      require_rank(call[1], 0, "the value");
      Shape shape = call[0].shape();
      for (const std::string_view side : {"interior", "low", "high"}) {
        const Shape& amounts = axes_attribute(call, side, shape.size());
        for (size_t axis = 0; axis < shape.size(); ++axis) {
          call.builder.require(0, Relation::kLessEqual, amounts[axis], "the padding is negative");
          shape[axis] +=
              side == "interior" ? amounts[axis] * max(shape[axis] - 1, 0) : amounts[axis];
        }
      }
      return {Tensor(common_dtype(call.operands, Takes::kAny), shape)};
    },
    .simplify = same_shape,
    .derivative = linear,
    .transpose = transpose_pad,
    .batch = batch_pad,
};

Value reshape(Value x, const Shape& shape) {
  return x.builder->apply(kReshape, {x}, {{"shape", shape}});
}

Value squeeze(Value x, const Integers& axes) {
  std::vector<bool> dropped(x.rank());
  for (const int64_t axis : axes) dropped[normalise_axis(axis, x.rank())] = true;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (dropped[axis]) {
      x.builder->require(x.dim(axis), Relation::kEqual, 1,
                         "only an axis of size 1 can be squeezed");
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  return reshape(x, shape);
}

Value unsqueeze(Value x, const Integers& axes) {
  Integers added = axes;
  for (int64_t& axis : added) axis = normalise_axis(axis, x.rank() + axes.size());
  std::ranges::sort(added);
  if (std::ranges::adjacent_find(added) != added.end())
    fail("an axis is named twice in {}", str(as_dims(axes)));
  Shape shape = x.shape();
  for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value transpose(Value x, const Integers& permutation) {
  Shape axes;
  for (const int64_t axis : permutation) axes.push_back(normalise_axis(axis, x.rank()));
  return x.builder->apply(kTranspose, {x}, {{"permutation", axes}});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalise_axis(from, x.rank());
  Integers permutation = range(x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalise_axis(to, x.rank()), from);
  return transpose(x, permutation);
}

Value broadcast(Value x, const Shape& shape) {
  return x.builder->apply(kBroadcast, {x}, {{"shape", shape}});
}

Value slice(Value x, const Shape& starts, const Shape& steps, const Shape& shape) {
  return x.builder->apply(kSlice, {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& length, const Dim& step) {
  axis = normalise_axis(axis, x.rank());
  Shape starts(x.rank(), 0), steps(x.rank(), 1), shape = x.shape();
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = length;
  return slice(x, starts, steps, shape);
}

Value flip(Value x, int64_t axis) { return slice_axis(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value concat(const Values& operands, int64_t axis) {
  if (operands.empty()) fail("concat needs at least one operand");
  return operands[0].builder->apply(kConcat, operands,
                                    {{"axis", Dim(normalise_axis(axis, operands[0].rank()))}});
}

Value pad(Value x, Value value, const Shape& low, const Shape& high, Integers interior) {
  if (low.size() != x.rank() || high.size() != x.rank()) {
    fail("cannot pad {} by {} and {}", x.tensor().str(), str(low), str(high));
  }
  if (interior.empty()) interior.resize(x.rank());
  Shape before, after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    before.push_back(max(low[axis], 0));
    after.push_back(max(high[axis], 0));
  }
  const Value padded = x.builder->apply(
      kPad, {x, value}, {{"low", before}, {"high", after}, {"interior", as_dims(interior)}});
  if (before == low && after == high) return padded;
  Shape starts, shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    starts.push_back(before[axis] - low[axis]);
    shape.push_back(padded.dim(axis) - starts[axis] - (after[axis] - high[axis]));
  }
  return slice(padded, starts, Shape(x.rank(), 1), shape);
}

}  // namespace tenon::compiler
