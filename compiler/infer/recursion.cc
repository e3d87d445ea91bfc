// Recursion that cannot be unfolded becomes a function of the IR. Its type is a fixpoint: the body
// is built again until its arguments, its result and the refs that it writes stop widening.
#include <algorithm>

#include "compiler/infer/interpreter.h"
#include "compiler/infer/patterns.h"
#include "compiler/ir/operation.h"
#include "compiler/ops/control.h"

namespace tenon::compiler {
namespace {

// How deep one function is unfolded within itself while every branch is known.
constexpr int kMostUnfoldings = 64;

std::vector<int> written_parameters(const Block& body) {
  std::set<effects::Variable> changed;
  for (const Node& node : body.nodes) {
    for (const effects::Effect& effect : effects_of(node)) {
      if (!effect.is(effects::kRead)) changed.insert(effect.variable());
    }
  }
  std::vector<int> written;
  for (int i = 0; i < std::ssize(body.parameters); ++i) {
    if (changed.contains(effects::Variable(body.parameters[i]))) written.push_back(i);
  }
  return written;
}

}  // namespace

bool Interpreter::is_declared_recursive(const Expression& function) {
  if (function.parts.size() < 3 || function.text.empty()) return false;
  const auto [entry, is_new] = declared_recursive_.try_emplace(&function);
  if (!is_new) return entry->second;
  std::set<const Expression*> reached;
  for (std::vector<const Expression*> pending{&function}; !pending.empty();) {
    const Names& names = free_names_of(*pending.back());
    pending.pop_back();
    for (const std::string& name : names) {
      const auto found = definitions_.find(name);
      if (found == definitions_.end() || !found->second->is(Syntax::kFunction)) continue;
      if (reached.insert(found->second).second) pending.push_back(found->second);
    }
  }
  return entry->second = reached.contains(&function) || calls_itself(function);
}

std::optional<Term> Interpreter::call_at_run_time(const Expression& function, const Term& key) {
  const auto widened = [&](const Type& arguments) {
    return widen_pattern(isolated(arguments), isolated(key.known), Stretch::kNo);
  };
  for (Specialisation& open : specialisations_) {
    if (open.function != &function || !open.is_open) continue;
    const std::optional<Type> arguments = widened(open.arguments);
    if (!arguments) continue;
    // Positions in `written` count the leaves of the pattern.
    if (std::exchange(open.arguments, *arguments) != *arguments) {
      open.has_widened = true;
      open.written.clear();
    }
    return emit_call(open, key);
  }

  std::optional<Type> arguments;
  int unfoldings = 0;
  for (auto site = calls_.rbegin(); site != calls_.rend() && !arguments; ++site) {
    if (site->function != &function) continue;
    if (++unfoldings >= kMostUnfoldings || site->regions != memos_.size()) {
      arguments = widened(site->arguments);
    }
  }
  if (!arguments && is_declared_recursive(function)) arguments = isolated(key.known);
  if (!arguments) return std::nullopt;

  for (const Specialisation& done : specialisations_) {
    if (done.function == &function && widened(done.arguments) == done.arguments) {
      return emit_call(done, key);
    }
  }
  const size_t position = specialisations_.size();
  specialisations_.push_back({&function, *arguments});
  settle_function(position);
  return emit_call(specialisations_[position], key);
}

void Interpreter::settle_function(size_t position) {
  Specialisation& self = specialisations_[position];
  const std::string name = self.function->text.empty() ? "function" : self.function->text;
  const size_t function_count = builder().functions().size();
  const int outer_divergences = divergences_;
  const auto forget_from = [&](size_t count) {
    specialisations_.resize(count);
    builder().functions().resize(function_count);
  };
  try {
    do {
      // What the last pass specialised may rest on a type that has widened since.
      forget_from(position + 1);
      self.has_widened = false;
      divergences_ = outer_divergences;
      const Type arguments = self.arguments;
      self.index = declare_function(builder(), name, leaf_types(arguments), leaf_types(self.result),
                                    self.written);
      const auto body = [&](const Values& parameters) {
        const Term result = inline_call(*self.function, instantiate(arguments, parameters));
        Type pattern = isolated(result.known);
        if (!self.result.is<abstract::Nothing>()) {
          pattern = widen_pattern(self.result, pattern, Stretch::kNo, "the result of " + name);
        }
        self.has_widened |= std::exchange(self.result, pattern) != pattern;
        return flatten(builder(), pattern, result);
      };
      try {
        in_region(
            [&] {
              Block block = builder().region(leaf_types(arguments), body, /*isolated=*/true);
              const std::vector<int> written = written_parameters(block);
              if (arguments == self.arguments && !std::ranges::includes(self.written, written)) {
                std::vector<int> both;
                std::ranges::set_union(self.written, written, std::back_inserter(both));
                self.written = both;
                self.has_widened = true;
              }
              builder().functions()[self.index].body = std::move(block);
            },
            /*isolated=*/true);
      } catch (const Diverges&) {
      }
    } while (self.has_widened);
    self.is_open = false;
    const bool is_outermost = std::ranges::none_of(specialisations_, &Specialisation::is_open);
    if (is_outermost && divergences_ != outer_divergences) {
      fail("this call of {} never returns\n  give the recursion a case that ends it", name);
    }
  } catch (...) {
    forget_from(position);
    throw;
  }
}

Term Interpreter::emit_call(const Specialisation& callee, const Term& key) {
  const Types& declared = builder().functions()[callee.index].parameters;
  if (callee.result.is<abstract::Nothing>() || declared != leaf_types(callee.arguments)) {
    ++divergences_;
    throw Diverges();
  }
  move_to(place_);
  const Values arguments = flatten(builder(), callee.arguments, key);
  const Values results = compiler::call(builder(), callee.index, arguments);
  for (const int position : callee.written) note_write(arguments[position]);
  return instantiate(callee.result, results);
}

}  // namespace tenon::compiler
