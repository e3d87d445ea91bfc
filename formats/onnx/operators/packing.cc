// Pack and Unpack: small codes in a stream of bits, the lowest first, along one axis.
#include <bit>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// Each group of `size` codes is one number in base `radix`, which takes `width` bits.
struct CodeGroups {
  CodeGroups(const Node& node, DType word) : word_bits(word.bits) {
    if (word != abstract::uint8 && word != abstract::uint32) {
      fail("the packed words must be u8 or u32, not {}", name(word));
    }
    if (node.has_attribute("bits")) {
      const int64_t bits = node.integer("bits");
      if (bits < 1 || bits > 8) fail("bits must be from 1 to 8, not {}", bits);
      if (node.has_attribute("radix") || node.has_attribute("group_size"))
        fail("takes either bits, or radix and group_size");
      radix = int64_t{1} << bits;
    } else {
      radix = node.integer("radix");
      size = node.integer("group_size");
    }
    if (radix < 2 || radix > 256 || size < 1)
      fail("radix must be from 2 to 256, and group_size positive");
    int64_t power = 1;
    for (int64_t i = 0; i < size; ++i) {
      if (power > INT64_MAX / radix) fail("radix to the power group_size must fit in i64");
      place_values.push_back(power);
      power *= radix;
    }
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(power - 1)));
  }

  Dim groups_for(const Dim& codes) const { return floor_div(codes + (size - 1), size); }
  Dim words_for(const Dim& groups) const {
    return floor_div(groups * width + (word_bits - 1), word_bits);
  }

  // The most words that hold a part of one group.
  int64_t reach() const {
    return word_bits % width == 0 ? 1 : (width + word_bits - 2) / word_bits + 1;
  }

  // The word in which each group starts, and the bit of that word.
  std::pair<Value, Value> starts(Builder& builder, const Dim& groups) const {
    const Value bit = iota(builder, groups) * compiler::size(builder, width);
    const Value per_word = compiler::size(builder, word_bits);
    return {bit / per_word, rem(bit, per_word)};
  }

  int64_t word_bits;
  int64_t radix = 0;
  int64_t size = 1;
  int64_t width = 0;
  Shape place_values;
};

Value lowest_bits(Value x, int64_t count) {
  return x & size(*x.builder, static_cast<int64_t>((uint64_t{1} << count) - 1));
}

Value with_zeros_appended(Value x, const Dim& count) {
  return pad(x, scalar_like(x, 0), Shape(x.rank()), with_size(Shape(x.rank()), -1, count));
}

Value pack_codes(const Node& node) {
  Builder& builder = node.builder;
  if (node[0].dtype() != abstract::uint8) fail("takes u8, not {}", name(node[0].dtype()));
  const DType word = node.dtype("output_type", abstract::uint8);
  const CodeGroups coding(node, word);
  const int64_t axis = node.integer("axis", -1);
  const Value codes = convert(move_axis(node[0], axis, -1), abstract::int64);
  const Dim groups = coding.groups_for(codes.dim(-1)), length = coding.words_for(groups);

  const Value whole = with_zeros_appended(codes, groups * coding.size - codes.dim(-1));
  const Value digits =
      reshape(whole, joined({with_size(codes.shape(), -1, groups), {coding.size}}));
  const Value numbers =
      squeeze(reduce_sum(digits * sizes(builder, coding.place_values), {-1}), {-1});

  const auto [first, offset] = coding.starts(builder, groups);
  Value words =
      full(builder, with_size(codes.shape(), -1, length + coding.reach()), 0, abstract::int64);
  for (int64_t i = 0; i < coding.reach(); ++i) {
    const Value part = i == 0 ? shift_left(numbers, offset)
                              : shift_right(numbers, size(builder, i * coding.word_bits) - offset);
    words =
        scatter(words, lowest_bits(part, coding.word_bits), {first + size(builder, i)}, -1, "add");
  }
  return move_axis(convert(slice_axis(words, -1, 0, length), word), -1, axis);
}

Value unpack_codes(const Node& node) {
  Builder& builder = node.builder;
  const CodeGroups coding(node, node[0].dtype());
  const int64_t axis = node.integer("axis", -1);
  const Value packed = move_axis(node[0], axis, -1);
  const Dim count = only(node.sizes(1), "count"), groups = coding.groups_for(count);
  builder.require(0, Relation::kLessEqual, count, "count is negative");
  builder.require(packed.dim(-1), Relation::kEqual, coding.words_for(groups),
                  "the packed axis does not fit count");

  const auto [first, offset] = coding.starts(builder, groups);
  const Value words = with_zeros_appended(packed, coding.reach() - 1);
  Value numbers;
  for (int64_t i = 0; i < coding.reach(); ++i) {
    const Value word = convert(gather(words, {first + size(builder, i)}, -1), abstract::int64);
    numbers = i == 0 ? shift_right(word, offset)
                     : numbers | shift_left(word, size(builder, i * coding.word_bits) - offset);
  }
  numbers = unsqueeze(lowest_bits(numbers, coding.width), {-1});

  const Value digits =
      rem(numbers / sizes(builder, coding.place_values), size(builder, coding.radix));
  const Value codes = reshape(convert(digits, abstract::uint8),
                              with_size(packed.shape(), -1, groups * coding.size));
  return move_axis(slice_axis(codes, -1, 0, count), -1, axis);
}

constexpr Operator kPacking[] = {{"Pack", pack_codes}, {"Unpack", unpack_codes}};

}  // namespace

Family packing_operators() { return kPacking; }

}  // namespace tenon::formats::onnx
