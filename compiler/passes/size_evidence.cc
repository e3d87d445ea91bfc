#include "compiler/passes/size_evidence.h"

#include <algorithm>

#include "compiler/ops/table.h"

namespace tenon::compiler {
namespace {

// Beyond these a size is left as it is, and so shows nothing.
constexpr size_t kMostAlternatives = 16;
constexpr int64_t kMostAlternativeParts = 256;

void add_alternative(Shape& all, const Dim& size) {
  if (all.size() < kMostAlternatives && !std::ranges::count(all, size)) all.push_back(size);
}

// Nothing if that value cannot occur, as when it would divide by zero.
std::optional<Dim> with_value(const Dim& size, const std::string& symbol, const Dim& value) try {
  return size.substitute({{symbol, value}});
} catch (const abstract::Error&) {
  return std::nullopt;
}

// What the symbolic ones among these sizes broadcast to, if there are any.
std::optional<Dim> broadcast_of_symbolic(const Shape& sizes) {
  std::optional<Dim> all;
  for (const Dim& size : sizes) {
    if (!size.constant()) all = all ? broadcast(*all, size) : size;
  }
  return all;
}

}  // namespace

SizeEvidence::SizeEvidence(const Program& program) : program_(program) {
  visit(program.main, true);
}

Shape SizeEvidence::alternatives(const Dim& size) const {
  Shape all{size};
  for (const std::string& symbol : size.symbols()) {
    const auto values = alternatives_.find(symbol);
    if (values == alternatives_.end()) continue;
    Shape expanded;
    for (const Dim& each : all) {
      for (const Dim& value : values->second) {
        const std::optional<Dim> next = with_value(each, symbol, value);
        if (next)
          add_alternative(expanded, next->part_count() > kMostAlternativeParts ? each : *next);
      }
    }
    if (!expanded.empty()) all = std::move(expanded);
  }
  return all;
}

void SizeEvidence::visit(const Block& block, bool is_main) {
  for (const Node& node : block.nodes) {
    if (node.is(kRequire)) note_requirement(node, is_main);
    if (node.is(kConcat)) note_concatenation(node);
    if (node.is(kSlice)) sliced_from_[node.results[0]] = node.operands[0];
    if (node.is(kGather)) gathered_.emplace(node.operands[0], node.attributes.integer("axis"));
    if (node.is(kNameSize)) note_alternatives(node.binds[0], node.attributes.dim("value"));
    if (node.is(kWhile) || node.is(kScan)) visit_loop(node);
    if (!node.is(kCond)) continue;
    for (const Block& branch : node.regions) {
      visit(branch, false);
      for (size_t i = 0; i < node.results.size(); ++i)
        note_flow(branch.results[i], node.results[i], node.binds);
    }
  }
}

void SizeEvidence::visit_loop(const Node& node) {
  const Block& body = node.regions[0];
  const size_t first = node.is(kWhile) ? 1 : 0;  // After the predicate.
  const size_t count = node.is(kWhile) ? node.results.size() : node.attributes.integer("carried");
  for (size_t i = 0; i < count; ++i)
    note_flow(node.operands[first + i], body.parameters[i], body.binds);
  visit(body, false);
  for (size_t i = 0; i < count; ++i) {
    note_flow(node.operands[first + i], node.results[i], node.binds);
    note_flow(body.results[first + i], node.results[i], node.binds);
  }
}

void SizeEvidence::note_requirement(const Node& node, bool is_main) {
  const auto relation = Relation(node.attributes.integer("relation"));
  if (relation == Relation::kLessEqual) return;
  const bool is_equality = relation == Relation::kEqual;
  const Shape lefts = alternatives(node.attributes.dim("left"));
  const Shape rights = alternatives(node.attributes.dim("right"));
  const bool always_holds = is_main && lefts.size() == 1 && rights.size() == 1;
  for (const Dim& left : lefts) {
    for (const Dim& right : rights) {
      if (left == right || (!is_equality && left == 1)) continue;
      links_[left].push_back({right, is_equality, always_holds});
      links_[right].push_back({left, is_equality, always_holds});
      if (is_equality) zeros_.push_back(left - right);
    }
  }
}

void SizeEvidence::note_concatenation(const Node& node) {
  const int64_t axis = node.attributes.integer("axis");
  Shape lengths;
  for (const ValueId operand : node.operands) {
    for (const Dim& length : alternatives(program_.tensor(operand).shape()[axis]))
      add_alternative(lengths, length);
  }
  if (lengths.size() < 2) return;
  extended_.insert(lengths.begin(), lengths.end());
  // A window that is cut first and then added to is a history too.
  const auto whole = sliced_from_.find(node.operands[0]);
  if (whole != sliced_from_.end()) extended_.insert(program_.tensor(whole->second).shape()[axis]);
}

void SizeEvidence::note_flow(ValueId from, ValueId to, const std::vector<std::string>& binds) {
  const auto* target = program_.type(to).get_if<abstract::Tensor>();
  for (size_t axis = 0; target && axis < target->rank(); ++axis) {
    const std::optional<std::string> symbol = target->shape()[axis].as_symbol();
    if (symbol && std::ranges::count(binds, *symbol))
      note_alternatives(*symbol, program_.tensor(from).shape()[axis]);
  }
}

void SizeEvidence::note_alternatives(const std::string& symbol, const Dim& size) {
  for (const Dim& each : alternatives(size)) add_alternative(alternatives_[symbol], each);
}

Shape SizeEvidence::linked(const Dim& symbol, const IsGiven& is_given,
                           bool (*follows)(const Link&)) const {
  Shape reached{symbol}, found;
  std::unordered_set<Dim> seen{symbol};
  for (size_t next = 0; next < reached.size(); ++next) {
    const auto links = links_.find(reached[next]);
    if (links == links_.end()) continue;
    for (const Link& link : links->second) {
      if (!follows(link) || !seen.insert(link.other).second) continue;
      (is_given(link.other) ? found : reached).push_back(link.other);
    }
  }
  return found;
}

std::optional<Dim> SizeEvidence::match_in_main(const Dim& symbol, const IsGiven& is_given) const {
  const Shape equal = linked(symbol, is_given,
                             [](const Link& link) { return link.is_in_main && link.is_equality; });
  if (!equal.empty()) return equal[0];
  const Shape others = linked(symbol, is_given, [](const Link& link) { return link.is_in_main; });
  const auto fixed = std::ranges::find_if(
      others, [](const Dim& size) { return size.constant().value_or(1) != 1; });
  return fixed != others.end() ? *fixed : broadcast_of_symbolic(others);
}

// A constant may hold in one branch alone, so it counts only if nothing else is found.
std::optional<Dim> SizeEvidence::match_anywhere(const Dim& symbol, const IsGiven& is_given) const {
  const Shape equal = linked(symbol, is_given, [](const Link& link) { return link.is_equality; });
  const auto symbolic =
      std::ranges::find_if(equal, [](const Dim& size) { return !size.constant(); });
  if (symbolic != equal.end()) return *symbolic;
  const Shape others = linked(symbol, is_given, [](const Link&) { return true; });
  if (const std::optional<Dim> all = broadcast_of_symbolic(others)) return all;
  return others.size() == 1 ? others[0] : solve(symbol, is_given);
}

// From an equality such as 4 * symbol = 4 * batch, or symbol + 16 = 48.
std::optional<Dim> SizeEvidence::solve(const Dim& symbol, const IsGiven& is_given) const {
  const std::string name = *symbol.as_symbol();
  Shape solutions;
  for (const Dim& zero : zeros_) {
    if (!std::ranges::count(zero.symbols(), name)) continue;
    const std::optional<Dim> offset = with_value(zero, name, 0), at_one = with_value(zero, name, 1);
    if (!offset || !at_one || *offset == *at_one) continue;
    const Dim root = floor_div(*offset, *offset - *at_one);
    const bool is_plain = root.as_symbol() || root.constant().value_or(-1) >= 0;
    if (is_plain && is_given(root) && with_value(zero, name, root) == Dim(0))
      add_alternative(solutions, root);
  }
  return solutions.size() == 1 ? std::optional(solutions[0]) : std::nullopt;
}

}  // namespace tenon::compiler
