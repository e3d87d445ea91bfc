// Steps on lists.
#include <algorithm>
#include <cstring>

#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

// The step's last operand, counted from the front. `end` is the first position that is too far.
size_t position_in(Frame& frame, const Step& step, int64_t end) {
  const auto length = static_cast<int64_t>(frame.operand(step, 0).length);
  const int64_t position = frame.executor.queues->read_integer(frame.values[step.operands.back()]);
  if (position < -length || position >= end) {
    compiler::fail("{}: position {} is out of range for a list of {}", describe(*step.node),
                   position, length);
  }
  return position < 0 ? position + length : position;
}

}  // namespace

void make_list(Frame& frame, const Step& step, const int64_t*) {
  frame.result(step) = RuntimeValue(RuntimeValue::Items());
}

void measure_list(Frame& frame, const Step& step, const int64_t*) {
  const auto length = static_cast<int64_t>(frame.operand(step, 0).length);
  std::memcpy(frame.allocate(step.results[0], {}, nullptr).address(), &length, sizeof length);
}

void get_item(Frame& frame, const Step& step, const int64_t*) {
  const RuntimeValue& list = frame.operand(step, 0);
  frame.result(step) = list.list()[position_in(frame, step, list.length)];
}

void insert_item(Frame& frame, const Step& step, const int64_t*) {
  const RuntimeValue& list = frame.operand(step, 0);
  const size_t position = position_in(frame, step, list.length + 1);
  // A list that ends where its items do can be extended without a copy, as a loop keeps doing.
  const bool extends = position == list.items->size();
  RuntimeValue& longer = frame.result(step) =
      extends ? list : RuntimeValue(RuntimeValue::Items(list.list().begin(), list.list().end()));
  longer.items->insert(longer.items->begin() + position, frame.operand(step, 1));
  ++longer.length;
}

void erase_item(Frame& frame, const Step& step, const int64_t*) {
  const RuntimeValue& list = frame.operand(step, 0);
  const size_t position = position_in(frame, step, list.length);
  const bool is_last = position + 1 == list.length;
  RuntimeValue& shorter = frame.result(step) =
      is_last ? list : RuntimeValue(RuntimeValue::Items(list.list().begin(), list.list().end()));
  if (!is_last) shorter.items->erase(shorter.items->begin() + position);
  --shorter.length;
}

void concat_items(Frame& frame, const Step& step, const int64_t* sizes) {
  const int64_t axis = sizes[0], stack = sizes[1];
  const std::span<const RuntimeValue> items = frame.operand(step, 0).list();
  if (items.empty()) compiler::fail("{}: the list is empty", describe(*step.node));
  const auto shape_of = [&](const RuntimeValue& item) {
    compiler::Integers shape(item.shape().begin(), item.shape().end());
    if (stack) shape.insert(shape.begin() + axis, 1);
    return shape;
  };
  compiler::Integers joined = shape_of(items[0]);
  joined[axis] = 0;
  for (const RuntimeValue& item : items) {
    compiler::Integers shape = shape_of(item);
    const int64_t length = std::exchange(shape[axis], joined[axis]);
    if (shape != joined)
      compiler::fail("{}: cannot join {} and {}", describe(*step.node), items[0].str(), item.str());
    joined[axis] += length;
  }
  RuntimeValue part = frame.allocate(step.results[0], joined, nullptr);
  for (const RuntimeValue& item : items) {
    RuntimeValue source(item.dtype(), shape_of(item));
    source.alias(item);
    part.shape()[axis] = source.shape()[axis];
    frame.executor.queues->copy(part, source);
    part.tensor.byte_offset += part.shape()[axis] * part.strides()[axis] * size_of(part.dtype());
  }
}

}  // namespace tenon::runtime
