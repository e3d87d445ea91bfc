#pragma once

#include <map>
#include <string>
#include <vector>

#include "tenon/abstract/dim.h"

namespace tenon::abstract {

// Equalities between sizes. Each is proved at once, refuted at once, or kept for run time.
class Constraints {
 public:
  struct Equality {
    Dim left;
    Dim right;
    std::string reason;
  };

  // Throws, starting with `reason`, if the two provably differ.
  void require_equal(const Dim& left, const Dim& right, const std::string& reason);

  // NumPy's broadcast of two shapes. Requires each size to be 1 or the result's.
  Shape broadcast(const Shape& a, const Shape& b, const std::string& reason);

  // What could not be proved.
  const std::vector<Equality>& pending() const { return pending_; }

  // Throws for the first pending equality that these values break or leave undecided.
  void check(const std::map<std::string, Dim>& symbol_values) const;

 private:
  std::vector<Equality> pending_;
};

}  // namespace tenon::abstract
