#pragma once

#include <utility>

namespace tenon::compiler {

// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), old_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(old_); }

  const T& old() const { return old_; }

 private:
  T& variable_;
  T old_;
};

}  // namespace tenon::compiler
