// Values of any type: ValueView borrows one, and Value owns one.
//
//   Value size = 3;                  // also bool, double, DType, pointers, strings, Tensor, ...
//   int n = size.as<int>();          // throws if it is not an integer, or does not fit
//   if (size.is<std::string>()) ...
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tenon/ffi/type.h"

namespace tenon::ffi {

// How a C++ type crosses. A specialisation has:
//   static constexpr Type type;
//   static T unpack(const TenonValue&);    called only with values that `type` accepts
//   static TenonValue pack(const T&);      borrows; returns a Value instead if it has to allocate
template <class T>
struct Convert;

namespace detail {

// An array decays with its constness, so a literal is a string and a char buffer is a pointer.
template <class T>
using ConvertFor = Convert<std::decay_t<T>>;

template <class T>
concept Packable = requires(T& object) {
  ConvertFor<T&>::pack(object);
};

template <class T>
concept Lendable = std::is_same_v<decltype(ConvertFor<T&>::pack(std::declval<T&>())), TenonValue>;

}  // namespace detail

// The declared type of a C++ parameter or result.
template <class T>
inline constexpr Type type_of = detail::ConvertFor<T>::type;
template <>
inline constexpr Type type_of<void>{TENON_NONE};

class ValueView {
 public:
  ValueView() : raw_(tenon_none()) {}
  ValueView(const TenonValue& raw) : raw_(raw) {}

  template <class T>
  requires(!std::is_base_of_v<ValueView, std::decay_t<T>> && detail::Lendable<T>)
      ValueView(T&& object)
      : raw_(detail::ConvertFor<T&>::pack(object)) {}

  const TenonValue& raw() const { return raw_; }
  int32_t tag() const { return raw_.tag; }
  Type type() const { return Type::of(raw_); }
  bool is_none() const { return raw_.tag == TENON_NONE; }

  template <class T>
  bool is() const {
    return type_of<T>.accepts(raw_);
  }

  // A string_view, a TensorView or a reference that this returns borrows from the value.
  template <class T>
  decltype(auto) as() const {
    if (!is<T>()) [[unlikely]]
      refuse(type_of<T>, raw_);
    return detail::ConvertFor<T>::unpack(raw_);
  }

 protected:
  TenonValue raw_;

 private:
  // By value, so that the caller can keep it in registers.
  [[noreturn, gnu::cold, gnu::noinline]] static void refuse(const Type& type, TenonValue value) {
    type.refuse(value, "the value");
  }
};

class Value : public ValueView {
 public:
  Value() = default;
  Value(const Value& other) : ValueView(other.raw_) {
    if (raw_.tag >= TENON_FIRST_OBJECT) tenon_object_retain(raw_.as.object);
  }
  Value(Value&& other) noexcept : ValueView(other.release()) {}
  Value& operator=(Value other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Value() {
    if (raw_.tag >= TENON_FIRST_OBJECT) tenon_object_release(raw_.as.object);
  }

  // Shares an object. What is only borrowed is copied, a tensor's elements included.
  template <class T>
  requires(!std::is_same_v<std::decay_t<T>, Value> && detail::Packable<T>) Value(T&& object)
      : ValueView(own(detail::ConvertFor<T&>::pack(object))) {}

  // From and to the C interface's owned values.
  static Value adopt(const TenonValue& owned) {
    Value value;
    // Field by field: one wide load of what a callee has just stored in parts would stall.
    value.raw_.tag = owned.tag;
    value.raw_.detail.size = owned.detail.size;
    value.raw_.as.uint64 = owned.as.uint64;
    return value;
  }
  [[nodiscard]] TenonValue release() { return std::exchange(raw_, tenon_none()); }

 private:
  static TenonValue own(Value&& value) { return value.release(); }
  static TenonValue own(TenonValue raw) { return raw.tag < TENON_STRING_VIEW ? raw : copy(raw); }
  static TenonValue copy(TenonValue raw) {
    if (raw.tag != TENON_TENSOR_VIEW) return detail::construct(tenon_value_copy, &raw);
    const Tensor tensor = Tensor::copy_of(*raw.as.tensor);
    tenon_object_retain(tensor.handle().object());
    return tenon_object(TENON_TENSOR, tensor.handle().object());
  }
};

// A borrowed sequence of values: a function's arguments, or an array's items.
class ValueSpan {
 public:
  struct Iterator {
    using value_type = ValueView;
    using difference_type = std::ptrdiff_t;
    ValueView operator*() const { return *position; }
    Iterator& operator++() { return *this = {position + 1}; }
    Iterator operator++(int) { return {position++}; }
    bool operator==(const Iterator&) const = default;
    const TenonValue* position;
  };

  ValueSpan() = default;
  ValueSpan(const TenonValue* data, size_t size) : data_(data), size_(size) {}

  // From a vector, an array or a span of Value, ValueView or TenonValue, which share one layout.
  template <class Range, class T = std::decay_t<decltype(*std::data(std::declval<Range&>()))>>
  requires(!std::is_same_v<Range, ValueSpan> &&
           (std::is_base_of_v<ValueView, T> || std::is_same_v<T, TenonValue>))
      ValueSpan(const Range& range)
      : data_(reinterpret_cast<const TenonValue*>(std::data(range))), size_(std::size(range)) {}

  const TenonValue* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Iterator begin() const { return {data_}; }
  Iterator end() const { return {data_ + size_}; }

  // Throws past the end, since the length is the other side's choice.
  ValueView operator[](size_t index) const {
    if (index >= size_) out_of_range(index);
    return data_[index];
  }

 private:
  [[noreturn]] void out_of_range(size_t index) const {
    throw Error("IndexError", "index " + std::to_string(index) + " is out of range for " +
                                  std::to_string(size_) + " values");
  }

  const TenonValue* data_ = nullptr;
  size_t size_ = 0;
};

// Borrowed binary data, as opposed to text.
using Bytes = std::span<const std::byte>;

}  // namespace tenon::ffi

#include "tenon/ffi/detail/conversions.h"
