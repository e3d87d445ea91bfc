#include "abstract/src/clashes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "abstract/src/polynomial.h"

namespace tenon::abstract::internal {
namespace {

using Equality = Constraints::Equality;
using Equalities = std::vector<const Equality*>;

// These bound the arithmetic that one new equality costs, however many are pending.
constexpr size_t kMostSymbols = 16;
constexpr size_t kMostOfEachForm = 24;

bool mentions(const Dim& dim, const std::string& symbol) {
  const Polynomial* polynomial = Polynomial::of(dim);
  if (!polynomial) return false;
  for (const Term& term : polynomial->terms) {
    for (const Factor& factor : term.factors) {
      if (factor->kind == AtomKind::symbol && factor->name == symbol) return true;
      for (const Dim& operand : factor->operands) {
        if (mentions(operand, symbol)) return true;
      }
    }
  }
  return false;
}

struct Related {
  Equalities plain, others;
};

// Those that share a symbol with `added`, directly or through plain equalities.
Related related_to(const Equality& added, std::span<const Equality> earlier) {
  std::vector<std::string> symbols;
  const auto reach = [&](const Equality& equality) {
    for (const Dim* side : {&equality.left, &equality.right}) {
      for (std::string& name : side->symbols()) {
        if (!std::ranges::count(symbols, name)) symbols.push_back(std::move(name));
      }
    }
  };
  reach(added);
  Related related;
  for (size_t next = 0; next < std::min(symbols.size(), kMostSymbols); ++next) {
    const std::string symbol = symbols[next];
    for (const Equality& equality : earlier) {
      Equalities& found = is_plain(equality) ? related.plain : related.others;
      if (found.size() == kMostOfEachForm) continue;
      if (!mentions(equality.left, symbol) && !mentions(equality.right, symbol)) continue;
      if (std::ranges::count(found, &equality)) continue;
      found.push_back(&equality);
      if (is_plain(equality)) reach(equality);
    }
  }
  return related;
}

// A symbol, and the value that it has wherever `difference` is zero.
std::optional<std::pair<Dim, Dim>> solve(const Dim& difference) {
  if (difference.is_unknown()) return std::nullopt;
  for (const Term& term : terms_of(difference)) {
    if (term.factors.size() != 1 || term.factors[0]->kind != AtomKind::symbol) continue;
    const std::string& symbol = term.factors[0]->name;
    const Dim rest = sum_of({term}) - difference;
    if (mentions(rest, symbol)) continue;
    const Dim value = floor_div(rest, term.coefficient);
    if (value * term.coefficient == rest) return std::pair(sum_of({{1, term.factors}}), value);
  }
  return std::nullopt;
}

// The values that some equalities give to symbols, in terms of the other symbols.
class Solution {
 public:
  // Returns whether it gave one more symbol a value.
  bool assume(const Equality& equality) {
    const auto solved = solve((equality.left - equality.right).substitute(values_));
    if (!solved) return false;
    const std::pair<const std::string, Dim> value(*solved->first.as_symbol(), solved->second);
    for (auto& entry : values_) entry.second = entry.second.substitute({value});
    values_.insert(value);
    symbols_.push_back(solved->first);
    return true;
  }

  // As when it makes a size negative.
  bool is_impossible() const {
    return std::ranges::any_of(symbols_, [&](const Dim& symbol) {
      return proves_different(symbol, symbol.substitute(values_));
    });
  }

  bool refutes(const Equality& equality) const {
    return !values_.empty() &&
           proves_different(equality.left.substitute(values_), equality.right.substitute(values_));
  }

 private:
  std::map<std::string, Dim> values_;
  std::vector<Dim> symbols_;
};

Equalities clash_by_solving(const Related& related, const Equality& added) {
  Solution solution;
  Equalities assumed;
  for (const Equality* equality : related.plain) {
    if (solution.assume(*equality)) assumed.push_back(equality);
  }
  if (solution.refutes(added)) return assumed;
  if (!is_plain(added) || !solution.assume(added)) return {};
  if (solution.is_impossible()) return assumed;
  for (const Equalities* each_form : {&related.plain, &related.others}) {
    for (const Equality* equality : *each_form) {
      if (!solution.refutes(*equality)) continue;
      if (!std::ranges::count(assumed, equality)) assumed.push_back(equality);
      return assumed;
    }
  }
  return {};
}

// Expressions that are not positive wherever the equality holds.
std::vector<Dim> excesses_of(const Equality& equality) {
  if (is_plain(equality)) return {equality.left - equality.right, equality.right - equality.left};
  std::vector<Dim> excesses;
  if (const Atom* greatest = as_atom(equality.left, AtomKind::max)) {
    for (const Dim& operand : greatest->operands) {
      if (operand != equality.right) excesses.push_back(operand - equality.right);
    }
  }
  return excesses;
}

Equalities clash_by_adding(const Related& related, const Equality& added) {
  const std::vector<Dim> own = excesses_of(added);
  if (own.empty()) return {};
  for (const Equalities* each_form : {&related.plain, &related.others}) {
    for (const Equality* equality : *each_form) {
      for (const Dim& theirs : excesses_of(*equality)) {
        const auto exceeds = [&](const Dim& mine) { return bounds_of(mine + theirs).lower > 0; };
        if (std::ranges::any_of(own, exceeds)) return {equality};
      }
    }
  }
  return {};
}

}  // namespace

bool is_plain(const Equality& equality) {
  return !as_atom(equality.left, AtomKind::max) && !as_atom(equality.left, AtomKind::min);
}

Equalities find_clash(std::span<const Equality> earlier, const Equality& added) {
  const Related related = related_to(added, earlier);
  if (related.plain.empty() && related.others.empty()) return {};
  for (const auto search : {clash_by_adding, clash_by_solving}) {
    try {
      if (Equalities found = search(related, added); !found.empty()) return found;
    } catch (const Error&) {
      // The arithmetic overflowed or divided by zero, which proves nothing.
    }
  }
  return {};
}

}  // namespace tenon::abstract::internal
