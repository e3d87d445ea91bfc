#include "backends/gpu/size.h"

#include <algorithm>

namespace tenon::gpu {

struct Size::Term {
  Kind kind;
  Size a, b;
  std::string key;
};

Size::Size(plugins::Dim dim) : Size(dim.value) {
  if (!dim.is_constant()) *this = term(Kind::kSymbol, dim.symbol, 0);
}

Size Size::stride(int input, int axis) { return term(Kind::kStride, input, axis); }

std::optional<int64_t> Size::constant() const {
  return terms_.empty() ? std::optional(factor_) : std::nullopt;
}

// Overflow saturates, which makes a request for memory that is sure to be refused.
int64_t Size::compute(Kind kind, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (kind) {
    case Kind::kSum:
      return __builtin_add_overflow(a, b, &result) ? INT64_MAX : result;
    case Kind::kProduct:
      return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : result;
    case Kind::kCeilDiv:
      return a <= 0 || b <= 0 ? 0 : (a - 1) / b + 1;
    case Kind::kMin:
      return std::min(a, b);
    case Kind::kAtMost:
      return a <= b;
    default:
      return a;
  }
}

Size Size::term(Kind kind, const Size& a, const Size& b) {
  const bool is_variable = kind == Kind::kSymbol || kind == Kind::kStride;
  if (!is_variable && a.constant() && b.constant()) return compute(kind, a.factor_, b.factor_);
  const std::string key = "(" + std::to_string(int(kind)) + " " + a.key() + " " + b.key() + ")";
  Size size = 1;
  size.terms_.push_back(std::make_shared<Term>(Term{kind, a, b, key}));
  return size;
}

std::string Size::terms_key() const {
  std::string key;
  for (const auto& term : terms_) key += term->key;
  return key;
}

bool operator==(const Size& a, const Size& b) {
  return a.factor_ == b.factor_ && a.is_multiple_of_same_terms(b);
}

Size operator*(const Size& a, const Size& b) {
  Size size = Size::compute(Size::Kind::kProduct, a.factor_, b.factor_);
  if (size.factor_ == 0) return size;
  std::merge(a.terms_.begin(), a.terms_.end(), b.terms_.begin(), b.terms_.end(),
             std::back_inserter(size.terms_),
             [](const auto& left, const auto& right) { return left->key < right->key; });
  return size;
}

Size operator+(const Size& a, const Size& b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return Size::term(Size::Kind::kSum, a, b);
}

Size ceil_div(const Size& a, const Size& positive) {
  return positive == 1 ? a : Size::term(Size::Kind::kCeilDiv, a, positive);
}
Size min(const Size& a, const Size& b) { return Size::term(Size::Kind::kMin, a, b); }
Size at_most(const Size& a, const Size& b) { return Size::term(Size::Kind::kAtMost, a, b); }

Size product(std::span<const Size> sizes) {
  Size total = 1;
  for (const Size& size : sizes) total = total * size;
  return total;
}

Sizes dense_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Sizes sizes_of(std::span<const plugins::Dim> dims) { return {dims.begin(), dims.end()}; }

int SizeTable::intern(Size::Kind kind, int64_t a, int64_t b) {
  const auto [found, is_new] = positions_.emplace(std::tuple(kind, a, b), entries_.size());
  if (is_new) entries_.push_back({kind, a, b});
  return found->second;
}

int SizeTable::add(const Size& size) {
  using Kind = Size::Kind;
  int position = intern(Kind::kConstant, size.factor_, 0);
  for (const auto& term : size.terms_) {
    const bool is_variable = term->kind == Kind::kSymbol || term->kind == Kind::kStride;
    const int64_t a = is_variable ? term->a.factor_ : add(term->a);
    const int64_t b = is_variable ? term->b.factor_ : add(term->b);
    position = intern(Kind::kProduct, position, intern(term->kind, a, b));
  }
  return position;
}

void SizeTable::evaluate(const plugins::Call& call, std::vector<int64_t>& values) const {
  values.resize(entries_.size());
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto [kind, a, b] = entries_[i];
    if (kind == Size::Kind::kConstant) {
      values[i] = a;
    } else if (kind == Size::Kind::kSymbol) {
      values[i] = call.raw().symbols[a];
    } else if (kind == Size::Kind::kStride) {
      // An axis that is never stepped along may have any stride, however large.
      values[i] = call.input(a).shape()[b] > 1 ? call.input(a).strides()[b] : 0;
    } else {
      values[i] = Size::compute(kind, values[a], values[b]);
    }
  }
}

}  // namespace tenon::gpu
