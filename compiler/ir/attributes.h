#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/constant.h"
#include "tenon/abstract/dim.h"

namespace tenon::compiler {

using abstract::Dim;
using abstract::DType;
using abstract::Shape;

// A function from outside the program. The runtime, which calls it, derives from this.
struct ForeignFunction {
  virtual ~ForeignFunction() = default;
  std::string name;
};
using Callee = std::shared_ptr<const ForeignFunction>;

struct Attribute {
  std::string name;
  // Only custom operations have lists of reals. A dtype is held as its name.
  std::variant<Dim, Shape, double, std::string, std::vector<double>, Callee> value;

  bool operator==(const Attribute&) const = default;
};

// The getters throw if the attribute is missing or of another kind.
class Attributes : public std::vector<Attribute> {
 public:
  using std::vector<Attribute>::vector;

  bool has(std::string_view name) const;
  const Dim& dim(std::string_view name) const;
  const Shape& dims(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  Integers integers(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType dtype() const;
  const ForeignFunction& callee() const;

  // Calls `visit` on every Dim, alone or in a list.
  template <class Self, class Visit>
  static void for_each_dim(Self& attributes, Visit visit) {
    for (auto& attribute : attributes) {
      if (auto* one = std::get_if<Dim>(&attribute.value)) visit(*one);
      if (auto* many = std::get_if<Shape>(&attribute.value)) {
        for (auto& dim : *many) visit(dim);
      }
    }
  }
};

inline Shape as_dims(const Integers& values) { return Shape(values.begin(), values.end()); }

}  // namespace tenon::compiler
