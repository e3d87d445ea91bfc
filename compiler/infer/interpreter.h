// The abstract interpreter. Each section names the file that defines it.
#pragma once

#include <deque>
#include <unordered_map>
#include <utility>

#include "compiler/infer/names.h"
#include "compiler/infer/specialise.h"
#include "compiler/infer/term.h"
#include "compiler/ir/scoped.h"

namespace tenon::compiler {

// Thrown by a recursive call whose result is still the bottom of the lattice.
struct Diverges {};

// Keeps an item on a stack until the end of the scope.
template <class Stack>
class Pushed {
 public:
  Pushed(Stack& stack, typename Stack::value_type item) : stack_(stack) {
    stack.push_back(std::move(item));
  }
  Pushed(const Pushed&) = delete;
  ~Pushed() { stack_.pop_back(); }

 private:
  Stack& stack_;
};

class Interpreter {
 public:
  // ---- specialise.cc ----
  Interpreter(const Module& module, const Environment& environment);
  Program run();

  Builder& builder() { return builder_; }
  const Module& module() const { return module_; }

  // ---- calls.cc ----
  Term call(const Term& callee, const Terms& arguments);
  void note_write(Value ref) { last_writes_[ref.id] = ++clock_; }
  bool has_written(Value ref) const { return last_writes_.contains(ref.id); }
  // A function value that runs C++ code.
  using Native = std::function<Term(const Terms& arguments)>;
  Term make_native(std::string_view name, Native function);
  // The calls in progress must not be memoised.
  void note_outside_effect() { last_outside_effect_ = ++clock_; }
  // Runs `build`, which makes a region of the IR, so that what it memoises ends with it.
  void in_region(const std::function<void()>& build, bool isolated = false);

  // ---- branches.cc ----
  Term branch(const Term& condition, const std::function<Term()>& then,
              const std::function<Term()>& otherwise);

  // ---- loops.cc ----
  using Pair = std::pair<Term, Term>;
  // `body` gives whether to go on, and the next state.
  Term loop(const Term& go, const Term& initial, const std::function<Pair(const Term&)>& body);
  // `body` gives the next state and a slice. Returns the last state and the stacked slices.
  Pair scan(std::optional<Dim> length, const Term& initial, const Term& over, bool reverse,
            const std::function<Pair(const Term& state, const Term& slice)>& body);

 private:
  // The variables of one call.
  struct Frame {
    std::unordered_map<std::string, Term> variables;
    std::vector<std::string> introduced;
  };

  // Drops the variables that are introduced while it lives.
  class LocalVariables {
   public:
    explicit LocalVariables(Frame& frame) : frame_(frame), count_(frame.introduced.size()) {}
    LocalVariables(const LocalVariables&) = delete;
    ~LocalVariables();

   private:
    Frame& frame_;
    size_t count_;
  };

  struct CallSite {
    const Expression* function;
    Place place;
    Type arguments;  // A tuple of the closure and its arguments.
    size_t regions;
  };

  // The results of pure calls, and of top-level definitions, whose leaves a region can see.
  struct Memo {
    bool isolated = false;
    std::unordered_map<Term, Term, TermHash> results;
  };

  // A recursive function at one pattern of arguments.
  struct Specialisation {
    const Expression* function;
    Type arguments;
    Type result;  // Nothing, until some path returns.
    std::vector<int> written;
    int index = 0;
    bool is_open = true;
    bool has_widened = false;
  };

  // ---- specialise.cc ----
  void declare_definitions();
  void declare_inputs(const Expression& main);
  Program finish(const Expression& main, const Term& result);

  // ---- faults.cc ----
  struct Stop {};
  // Reports what `action` throws as a fault at `place`, and gives `fault_term()` instead.
  template <class Action>
  Term guarded(Place place, Action action) {
    try {
      return action();
    } catch (const Abandoned&) {
    } catch (const std::runtime_error& error) {
      report(place, error.what());
    }
    return fault_term();
  }
  void report(Place place, std::string message);
  [[noreturn]] void stop(std::string message);
  [[noreturn]] void throw_faults() const;
  // Counts a step, and labels the operations that follow.
  void move_to(Place place);

  // ---- expressions.cc ----
  // Without `is_used`, the branches of an `if` need not agree on a value.
  Term evaluate(const Expression& expression, bool is_used = true);
  Term evaluate_form(const Expression& expression, bool is_used);
  Terms evaluate_parts(const Expression& expression);
  Term evaluate_chain(const Expression& chain, size_t end);
  Term apply_step(const Term& operand, const Expression& step);
  Term evaluate_block(const Expression& block, bool is_used);

  // ---- variables.cc ----
  std::optional<Term> find_variable(const std::string& name);
  Term look_up(const std::string& name, bool is_callee);
  Term evaluate_definition(const Expression& definition);
  void set_variable(const std::string& name, Term value);
  void assign(const Expression& statement);
  void bind(const Expression& pattern, const Term& value);
  void write_ref(const Expression& target, const Term& value, const std::string& infix);
  // As a dict, the variables that exist now and that a branch or a loop assigns.
  Term variables_changed_by(const Expression& statement);
  Term current_values(const Term& variables);
  void set_variables(const Term& variables);
  void abandon_variables(const Term& variables);

  // ---- annotations.cc ----
  // Checks a value against a type, and binds the type's new names to sizes.
  Term conform(const Expression& type, const Term& value);
  void conform_leaf(const Expression& type, const Type& found, const std::string& misfit);
  Type declared_type(const Expression& type);
  bool names_new_size(const Expression& size);
  void for_each_new_size(const Expression& type,
                         const std::function<void(const std::string&)>& visit);

  // ---- calls.cc ----
  Term make_closure(const Expression& function);
  const Names& free_names_of(const Expression& function);
  const Term* find_memo(const Term& key) const;
  Term call_closure(const Expression& function, const Term& key);
  Term inline_call(const Expression& function, const Term& key);
  Term evaluate_body(const Expression& function);
  void check_refs(const Term& key, const Term& result, int64_t start) const;

  // ---- recursion.cc ----
  // The call as one to a function of the IR, if it has to be.
  std::optional<Term> call_at_run_time(const Expression& function, const Term& key);
  bool is_declared_recursive(const Expression& function);
  void settle_function(size_t position);
  Term emit_call(const Specialisation& callee, const Term& key);

  // ---- branches.cc and loops.cc ----
  Term evaluate_if(const Expression& expression, bool is_used);
  void run_while(const Expression& statement);
  void run_for(const Expression& statement);

  const Module& module_;
  Builder builder_;

  std::unordered_map<std::string, const Expression*> definitions_;
  std::vector<const Expression*> open_definitions_;
  std::unordered_map<const Expression*, Names> free_names_;
  std::unordered_map<const Expression*, bool> declared_recursive_;
  std::unordered_map<std::string, Native> natives_;

  Frame* frame_ = nullptr;
  std::vector<CallSite> calls_;
  std::deque<Memo> memos_;
  std::deque<Specialisation> specialisations_;
  int divergences_ = 0;

  int64_t clock_ = 0;
  int64_t last_outside_effect_ = 0;
  std::unordered_map<ValueId, int64_t> last_writes_;

  Place place_;
  std::string label_;  // From `as`, in place of the line and the column.
  int depth_ = 0;
  int64_t steps_ = 0;
  std::map<std::pair<Place, std::string>, std::string> faults_;
};

}  // namespace tenon::compiler
