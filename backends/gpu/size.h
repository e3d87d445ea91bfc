// Integers that are known only at a launch: sizes, strides, and what is computed from them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenon/plugins/call.h"

namespace tenon::gpu {

// A constant times a product of terms. Products are kept in one order, so that `==` can tell that
// a layout is dense. It holds for sizes that are equal at every launch; others may be at some.
class Size {
 public:
  Size(int64_t constant = 0) : factor_(constant) {}
  Size(plugins::Dim dim);
  static Size stride(int input, int axis);

  std::optional<int64_t> constant() const;
  bool is_multiple_of_same_terms(const Size& other) const {
    return terms_key() == other.terms_key();
  }
  std::string key() const { return std::to_string(factor_) + terms_key(); }

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size ceil_div(const Size& a, const Size& positive);
  friend Size min(const Size& a, const Size& b);
  friend Size at_most(const Size& a, const Size& b);  // 1 if a <= b, and else 0.

 private:
  friend class SizeTable;
  enum class Kind { kSymbol, kStride, kSum, kCeilDiv, kMin, kAtMost, kConstant, kProduct };
  struct Term;

  static int64_t compute(Kind kind, int64_t a, int64_t b);
  static Size term(Kind kind, const Size& a, const Size& b);
  std::string terms_key() const;

  int64_t factor_;
  std::vector<std::shared_ptr<const Term>> terms_;
};

using Sizes = std::vector<Size>;

Size product(std::span<const Size> sizes);
Sizes dense_strides(const Sizes& shape);
Sizes sizes_of(std::span<const plugins::Dim> dims);

// Computes many sizes at once, and each of their common parts once.
class SizeTable {
 public:
  // The position at which `evaluate` will leave the size.
  int add(const Size& size);
  void evaluate(const plugins::Call& call, std::vector<int64_t>& values) const;

 private:
  struct Entry {
    Size::Kind kind;
    int64_t a, b;
  };
  int intern(Size::Kind kind, int64_t a, int64_t b);

  std::vector<Entry> entries_;
  std::map<std::tuple<Size::Kind, int64_t, int64_t>, int> positions_;
};

}  // namespace tenon::gpu
