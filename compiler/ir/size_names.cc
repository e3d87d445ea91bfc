// Names for large sizes. Each slice of a slice mentions the size before it several times, so
// without them an expression would grow exponentially with the program.
#include <algorithm>
#include <set>

#include "compiler/ir/builder_state.h"

namespace tenon::compiler {

Value Builder::State::name_size(Builder& builder, const Dim& size) {
  if (size.part_count() <= environment.most_size_parts) {
    return builder.apply(kSizes, {},
                         {{"values", Shape{size}}, {"shape", Shape()}, {"dtype", "i64"}});
  }
  const auto known = size_names.find(size);
  if (known != size_names.end() && is_visible(values[known->second].scope)) {
    return {&builder, known->second};
  }

  // The name goes as far out as its symbols allow, so that what leaves a branch or a loop keeps its
  // size. A division stays where it is, since the branch may be there to keep its divisor from 0.
  int serial = scopes.back().serial;
  if (!size.may_divide_by_zero()) {
    serial = 0;
    for (const std::string& name : size.symbols()) serial = std::max(serial, symbol_scopes[name]);
  }
  Scope& scope = *std::ranges::find(scopes, serial, &Scope::serial);

  const Dim symbol = builder.fresh_symbol(proves_less_equal(0, size));
  const std::string name = *symbol.as_symbol();
  const auto id = static_cast<ValueId>(values.size());
  const Node& node = scope.nodes.emplace_back(
      Node{.op = &kNameSize, .attributes = {{"value", size}}, .results = {id}, .binds = {name}});
  const abstract::Tensor type = abstract::Tensor(abstract::int64, {}).with_elements({symbol});
  values.push_back({.info = {type}, .scope = serial, .producer = &node});
  symbol_scopes[name] = serial;
  size_names[size] = id;
  named_sizes.emplace_back(name, size);
  return {&builder, id};
}

Dim Builder::bounded(const Dim& size) {
  if (size.part_count() <= environment().most_size_parts || !in_scope(size)) return size;
  return state_->name_size(*this, size).tensor().elements()->front();
}

std::vector<std::string> Builder::root_symbols(const Dim& size) const {
  const std::vector<std::string> direct = size.symbols();
  std::set<std::string> roots(direct.begin(), direct.end());
  for (auto named = state_->named_sizes.rbegin(); named != state_->named_sizes.rend(); ++named) {
    if (roots.erase(named->first) == 0) continue;
    for (std::string& name : named->second.symbols()) roots.insert(std::move(name));
  }
  return {roots.begin(), roots.end()};
}

std::optional<int64_t> Builder::evaluate(const Dim& size, std::map<std::string, Dim> roots) const {
  if (const std::optional<int64_t> direct = size.substitute(roots).constant()) return direct;
  for (const auto& [name, definition] : state_->named_sizes) {
    try {
      const Dim value = definition.substitute(roots);
      if (value.constant()) roots[name] = value;
    } catch (const abstract::Error&) {  // NOLINT(bugprone-empty-catch)
      // It divides by zero, so it has no value, which matters only if `size` needs it.
    }
  }
  return size.substitute(roots).constant();
}

}  // namespace tenon::compiler
