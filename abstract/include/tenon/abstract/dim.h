// Symbolic sizes: constants, expressions over symbols, or unknown until run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenon/abstract/error.h"

namespace tenon::abstract {

namespace internal {
struct Polynomial;
}

// An immutable 64-bit integer expression, kept in a canonical form: `(past + n) - past` is `n`.
// A copy shares the expression, and a constant allocates nothing.
//
// Arithmetic throws Error on overflow, on division by zero, and when an expression would nest
// more than 200 deep or have more than 100,000 parts.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}

  // Symbols are identified by name, so use each name with only one of these two.
  static Dim symbol(std::string name);   // A size, never negative.
  static Dim integer(std::string name);  // An integer of either sign.

  // Any integer. Arithmetic on it is unknown too, and nothing is proved of it.
  static Dim unknown();

  std::optional<int64_t> constant() const {
    return polynomial_ ? std::nullopt : std::optional(value_);
  }
  bool is_unknown() const;

  // The name, if the whole expression is one symbol.
  std::optional<std::string> as_symbol() const;

  // The names of the symbols used, sorted, each once.
  std::vector<std::string> symbols() const;

  // How large the expression is when written out: 1 for a constant, and more for each symbol and
  // operation in it. The time that arithmetic and proofs take grows with it.
  int64_t part_count() const;

  // Whether it has a divisor that some values of the symbols may make zero.
  bool may_divide_by_zero() const;

  // Replaces the listed symbols, all at once, and simplifies.
  Dim substitute(const std::map<std::string, Dim>& values) const;

  // Such as `(h + 1) / 2`, where `/` rounds down. Unknown is `?`. A name that is not an
  // identifier is quoted.
  std::string str() const;

  size_t hash() const;

  // Compares forms, so unknown equals unknown. To compare values, see `proves_equal`.
  friend bool operator==(const Dim& a, const Dim& b);

  Dim& operator+=(const Dim& other);
  Dim& operator-=(const Dim& other);
  Dim& operator*=(const Dim& other);

 private:
  friend struct internal::Polynomial;

  int64_t value_;
  std::shared_ptr<const internal::Polynomial> polynomial_;  // Null for a constant.
};

bool operator==(const Dim& a, const Dim& b);
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);

// Python's `//` and `%`. Simplification assumes that `b` is not zero: `n * b / b` is `n`.
Dim floor_div(const Dim& a, const Dim& b);
Dim mod(const Dim& a, const Dim& b);

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

// The size that NumPy's broadcasting gives, also when a symbol turns out to be 1. It assumes that
// the sizes are compatible, which the caller must check at run time: `broadcast(n, 4)` is 4.
// Throws if both are constants and they are not compatible.
Dim broadcast(const Dim& a, const Dim& b);

// Whether the relation holds for every value of the symbols. False means "not proved".
bool proves_equal(const Dim& a, const Dim& b);
bool proves_less_equal(const Dim& a, const Dim& b);
bool proves_different(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);

// Such as `[batch, 384]`.
std::string str(const Shape& shape);

// Many expressions compiled to one flat program, in which shared parts are computed once.
// Immutable, so threads may share it.
//
//   DimEvaluator evaluator({"batch", "seq"}, {batch * seq, seq + 1});
//   std::vector<int64_t> storage(evaluator.storage_size());
//   evaluator.evaluate(symbol_values, storage);  // storage[0] and storage[1] are the results.
class DimEvaluator {
 public:
  DimEvaluator() = default;

  // Throws if a dim is unknown or uses a symbol that is not listed.
  DimEvaluator(const std::vector<std::string>& symbols, const std::vector<Dim>& dims);

  size_t storage_size() const { return storage_size_; }

  // Takes a value for each symbol, and returns the start of `storage`, which then holds a value
  // for each dim. Allocates nothing. Throws on overflow and on division by zero.
  std::span<const int64_t> evaluate(std::span<const int64_t> symbol_values,
                                    std::span<int64_t> storage) const;

 private:
  struct Program;

  std::shared_ptr<const Program> program_;
  size_t storage_size_ = 0;
};

}  // namespace tenon::abstract

template <>
struct std::hash<tenon::abstract::Dim> {
  size_t operator()(const tenon::abstract::Dim& dim) const { return dim.hash(); }
};
