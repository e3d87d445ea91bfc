// Sequences and optionals, which are both lists.
#include <algorithm>

#include "compiler/ops/control.h"
#include "compiler/ops/lists.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"
#include "formats/onnx/scope.h"

namespace tenon::formats::onnx {
namespace {

constexpr int64_t kMostKnownItems = 256;

// The items of a list that was built here at known positions. Exporters write a Python list so, and
// seeing through it keeps its items' shapes and leaves no list in the program.
std::optional<Values> known_items(Value list) {
  std::vector<const compiler::Node*> changes;
  for (; list.producer() && !list.producer()->is(kListEmpty); list = list.operand(0)) {
    const bool is_change = list.producer()->is(kListInsert) || list.producer()->is(kListErase);
    if (!is_change || std::ssize(changes) == kMostKnownItems) return std::nullopt;
    changes.push_back(list.producer());
  }
  if (!list.producer()) return std::nullopt;
  std::ranges::reverse(changes);
  Values items;
  for (const compiler::Node* change : changes) {
    const std::optional<Integers> position =
        known_integers({list.builder, change->operands.back()});
    if (!position) return std::nullopt;
    const bool inserts = change->is(kListInsert);
    const int64_t at = position->front() + (position->front() < 0 ? std::ssize(items) : 0);
    if (at < 0 || at >= std::ssize(items) + inserts) return std::nullopt;
    if (inserts) {
      items.insert(items.begin() + at, {list.builder, change->operands[1]});
    } else {
      items.erase(items.begin() + at);
    }
  }
  return items;
}

Value length_of(Value list) {
  const std::optional<Values> items = known_items(list);
  return items ? size(*list.builder, std::ssize(*items)) : list_length(list);
}

Value item_at(Value list, Value position) {
  const std::optional<Values> items = known_items(list);
  const std::optional<Integers> known = known_integers(position);
  if (!items || !known) return list_get(list, position);
  const int64_t at = only(*known, "the position"), count = std::ssize(*items);
  if (at < -count || at >= count) fail("position {} is out of range for {} items", at, count);
  return (*items)[at < 0 ? at + count : at];
}

// `count` lists, to each of which `items_at` adds an item for each position up to `length`.
Values lists_of_length(Value length, size_t count,
                       const std::function<Values(Value position)>& items_at) {
  Builder& builder = *length.builder;
  Values initial(1 + count, list_empty(builder, Type()));
  initial[0] = size(builder, 0);
  Values last = while_loop(less(initial[0], length), initial, [&](const Values& given) {
    const Values items = items_at(given[0]);
    if (items.size() < count) fail("its body must return {} values, not {}", count, items.size());
    Values next{less(given[0] + 1, length), given[0] + 1};
    for (size_t i = 0; i < count; ++i)
      next.push_back(list_insert(given[1 + i], items[i], given[0]));
    return next;
  });
  last.erase(last.begin());
  return last;
}

Value sequence_construct(const Node& node) {
  Values items;
  for (size_t i = 0; i < node.inputs().size(); ++i) items.push_back(node[i]);
  return list_of(items);
}

Value sequence_empty(const Node& node) { return list_empty(node.builder, Type()); }
Value sequence_at(const Node& node) { return item_at(node[0], node[1]); }

Value sequence_insert(const Node& node) {
  return list_insert(node[0], node[1], node.has(2) ? node[2] : length_of(node[0]));
}

Value sequence_erase(const Node& node) {
  return list_erase(node[0], node.has(1) ? node[1] : size(node.builder, -1));
}

Value concat_from_sequence(const Node& node) {
  const int64_t axis = node.integer("axis");
  const bool stack = node.integer("new_axis", 0);
  std::optional<Values> items = known_items(node[0]);
  if (!items) return list_concat(node[0], axis, stack);
  for (Value& item : *items) item = stack ? unsqueeze(item, {axis}) : item;
  return concat(*items, axis);
}

Value split_to_sequence(const Node& node) {
  Builder& builder = node.builder;
  const Value x = node[0];
  const int64_t axis = node.integer("axis", 0);
  const Dim& total = x.dim(axis);

  Dim count;
  std::function<Value(Value position)> part_at;
  if (node.has(1) && node[1].rank() > 0) {
    const Value lengths = convert(node[1], abstract::int64), ends = cumsum(lengths, 0);
    builder.require(only(as_sizes(reduce_sum(lengths, {0})), "the sum"), Relation::kEqual, total,
                    "the parts do not add up to the axis");
    count = lengths.dim(0);
    part_at = [=](Value position) {
      const Dim length = as_sizes(gather(lengths, {position}, 0))[0];
      return slice_axis(x, axis, as_sizes(gather(ends, {position}, 0))[0] - length, length);
    };
  } else if (node.has(1)) {
    Dim most = node.sizes(1)[0];
    if (most.constant() > kBeyondAnySize) most = kBeyondAnySize;
    builder.require(1, Relation::kLessEqual, most, "split must be positive");
    count = floor_div(total - 1, most) + 1;
    part_at = [=](Value position) {
      const Dim start = as_sizes(position)[0] * most;
      return slice_axis(x, axis, start, min(most, total - start));
    };
  } else {
    count = total;
    part_at = [=, keeps = node.integer("keepdims", 1)](Value position) {
      return gather(x, {keeps ? reshape(position, {1}) : position}, axis);
    };
  }

  if (count == 0 || !proves_less_equal(count, kMostKnownItems) || !count.constant()) {
    return lists_of_length(size(builder, count), 1,
                           [&](Value position) { return Values{part_at(position)}; })[0];
  }
  Values parts;
  for (int64_t i = 0; i < *count.constant(); ++i) parts.push_back(part_at(size(builder, i)));
  return list_of(parts);
}

Values sequence_map(const Node& node) {
  const auto is_sequence = [&](size_t input) { return node[input].type().is<abstract::List>(); };
  const Value length = length_of(node[0]);
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (!is_sequence(i)) continue;
    node.builder.require(as_sizes(length_of(node[i]))[0], Relation::kEqual, as_sizes(length)[0],
                         "the sequences differ in length");
  }
  return lists_of_length(length, node.output_count(), [&](Value position) {
    Values arguments;
    for (size_t i = 0; i < node.inputs().size(); ++i)
      arguments.push_back(is_sequence(i) ? list_get(node[i], position) : node[i]);
    return node.call("body", arguments);
  });
}

Values optional_node(const Node& node) {
  if (node.has(0)) return node.scope().returning({{list_of({node[0]}), true}});
  const AttributeProto* type = node.find_attribute("type");
  if (!type || type->types.empty()) fail("needs an input, or the attribute \"type\"");
  return node.scope().returning({{list_empty(node.builder, declared_type(type->types[0])), true}});
}

// Since opset 18 these two also take what is not an optional.
Value optional_has_element(const Node& node) {
  if (!node.has(0) || !node.scope().argument(node, 0).is_optional)
    return scalar(node.builder, node.has(0), abstract::boolean);
  return greater(length_of(node[0]), size(node.builder, 0));
}

Value optional_get_element(const Node& node) {
  return node.scope().argument(node, 0).is_optional ? item_at(node[0], size(node.builder, 0))
                                                    : node[0];
}

constexpr Operator kSequences[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional_node},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", unary<length_of>},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

Family sequence_operators() { return kSequences; }

}  // namespace tenon::formats::onnx
