// Relations between sizes. Each is proved at once, refuted at once, or kept for run time.
//
//   Constraints constraints;
//   constraints.require_equal(k, 64, "the first product");   // Kept.
//   constraints.require_equal(k, 32, "the second product");  // Throws, and names both.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/abstract/dim.h"

namespace tenon::abstract {

enum class Relation { kEqual, kLessEqual, kBroadcasts /* left is 1 or equal to right */ };

// Such as "384 and 768 must be equal".
std::string describe_relation(std::string_view left, Relation relation, std::string_view right);

// Like the proofs of dim.h, the search for a clash is sound and not complete. It solves equalities
// for the symbols that they are linear in, and adds pairs of inequalities.
class Constraints {
 public:
  // Every relation is kept in this form: `a <= b` is `max(a, b) == b`.
  struct Equality {
    Dim left;
    Dim right;
    std::string reason;
  };

  struct Verdict {
    enum Kind {
      kProved,    // It holds for every value of the symbols.
      kRepeated,  // It is pending already.
      kAdded,     // It is pending from now on.
      kRefuted,   // It holds for no values.
      kClashes,   // It cannot hold together with what is pending.
    };
    Kind kind;
    // For the last two: the relation in words, and a line for each that it clashes with.
    std::string explanation = {};
  };

  // Changes nothing unless the verdict is kAdded.
  Verdict try_require(const Dim& left, Relation relation, const Dim& right,
                      const std::string& reason);

  // These throw, starting with `reason`, if the relation is refuted or clashes.
  void require(const Dim& left, Relation relation, const Dim& right, const std::string& reason);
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
