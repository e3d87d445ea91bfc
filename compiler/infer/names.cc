#include "compiler/infer/names.h"

#include <unordered_set>

namespace tenon::compiler {
namespace {

// Calls `on_name` for the names that a pattern binds, and `on_read` for its types and subscripts.
template <class OnName, class OnRead>
void walk_pattern(const Expression& pattern, OnName on_name, OnRead on_read) {
  if (pattern.is(Syntax::kName)) {
    on_name(pattern.text);
  } else if (pattern.is(Syntax::kTyped)) {
    on_read(pattern[1]);
    walk_pattern(pattern[0], on_name, on_read);
  } else if (pattern.is(Syntax::kTuple)) {
    for (const Expression& part : pattern.parts) walk_pattern(part, on_name, on_read);
  } else {
    on_read(pattern);
  }
}

class FreeNames {
 public:
  Names found;

  void read(const Expression& expression) {
    const size_t outer = order_.size();
    switch (expression.syntax) {
      case Syntax::kAssign:
        read(expression[1]);
        if (expression.text == "+=") read(expression[0]);
        return bind(expression[0]);
      case Syntax::kFunction:
        return read_function(expression);
      case Syntax::kFor:
        read(expression[1]);
        bind(expression[0]);
        read(expression[2]);
        return forget_from(outer);
      case Syntax::kName:
      case Syntax::kMethod:
        if (!bound_.contains(expression.text)) found.insert(expression.text);
        break;
      default:
        break;
    }
    for (const Expression& part : expression.parts) read(part);
    if (expression.is(Syntax::kBlock)) forget_from(outer);
  }

 private:
  void read_function(const Expression& function) {
    if (!function.text.empty()) bind_name(function.text);
    const size_t outer = order_.size();
    for (const Expression& parameter : function[0].parts) {
      parameter.is(Syntax::kAssign) ? read(parameter) : bind(parameter);
    }
    for (size_t i = 1; i < function.parts.size(); ++i) read(function[i]);
    forget_from(outer);
  }

  void bind(const Expression& pattern) {
    walk_pattern(
        pattern, [this](const std::string& name) { bind_name(name); },
        [this](const Expression& part) { read(part); });
  }

  void bind_name(std::string_view name) {
    if (bound_.insert(name).second) order_.push_back(name);
  }

  void forget_from(size_t count) {
    for (; order_.size() > count; order_.pop_back()) bound_.erase(order_.back());
  }

  std::unordered_set<std::string_view> bound_;
  std::vector<std::string_view> order_;
};

void collect_assigned(const Expression& expression, Names& names) {
  if (expression.is(Syntax::kFunction)) {
    if (!expression.text.empty()) names.insert(expression.text);
    return;
  }
  if (expression.is(Syntax::kAssign)) names.merge(pattern_names(expression[0]));
  for (const Expression& part : expression.parts) collect_assigned(part, names);
}

}  // namespace

Names free_names(const Expression& function) {
  FreeNames reader;
  reader.read(function);
  return std::move(reader.found);
}

bool calls_itself(const Expression& function) {
  return free_names(function[1]).contains(function.text);
}

Names pattern_names(const Expression& pattern) {
  Names names;
  walk_pattern(
      pattern, [&](const std::string& name) { names.insert(name); }, [](const Expression&) {});
  return names;
}

Names assigned_names(const Expression& statement) {
  Names names;
  collect_assigned(statement, names);
  return names;
}

}  // namespace tenon::compiler
