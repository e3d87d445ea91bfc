// The recording of one function. Arrays find it through their thread.
#pragma once

#include "compiler/ir/builder.h"
#include "sdk/src/compilation.h"
#include "sdk/src/errors.h"
#include "sdk/tracing/ref_impl.h"
#include "tenon/abstract/promotion.h"
#include "tenon/sdk/tree.h"

namespace tenon::internal {

// The values of an integer dtype, as far as int64 reaches.
struct IntegerRange {
  explicit IntegerRange(abstract::DType integer);
  void require_holds(int64_t number) const;

  abstract::DType dtype;
  int64_t lowest, highest;
};

// One of the program's inputs, and where each call gets it from.
struct Slot {
  // Its type, or that of a ref's contents.
  const abstract::Tensor& tensor() const;
  compiler::Type type;
  std::optional<size_t> argument;  // Its position in the call.
  // A ref that the function reached by itself. With an argument too, the two must be the same.
  std::shared_ptr<const RefImpl> captured;
  bool is_number = false;  // The call passes a plain number for it.
  // The integer types to which the program converts the number.
  std::vector<IntegerRange> must_fit = {};
};

// The function has looked at this size, and seen this value.
struct Guard {
  Dim size;
  int64_t value;
};

struct Recording {
  compiler::Program program;
  std::vector<Slot> slots;
  std::vector<Guard> guards;
};

class Trace {
 public:
  // This thread's current trace until it is destroyed.
  explicit Trace(const compiler::Environment& environment);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static Trace* find();
  // Throws if there is none.
  static Trace& current();

  compiler::Builder& builder() { return builder_; }

  // ---- Inputs ----

  // The call's next argument. A number is weak. Sizes that are equal in the examples share a
  // symbol.
  Array add_argument(ffi::ValueView example);
  Ref add_argument(const Ref& example);
  Array add_input(const Port& port);

  int64_t value_of(const Dim& size);
  // Whether the size is zero in this call. If so, the recording holds only for calls in which it
  // is.
  bool presume_zero(const Dim& size);
  Recording finish(const Arrays& results, std::vector<compiler::Output> outputs = {});
  // Records another trace's program here, on new refs: the argument for a ref is its contents.
  Arrays repeat(const Recording& recording, const Arrays& arguments);

  // ---- Between the SDK's values and the compiler's ----

  static abstract::Promoted type_of(const Array& x);
  static bool is_literal(const Array& x);
  static bool is_traced(const Ref& ref);
  static const RefImpl& impl_of(const Ref& ref) { return *ref.impl_; }

  // A weak one comes as a float32 or an int64.
  compiler::Value value(const Array& x);
  compiler::Value value(const Array& x, abstract::DType dtype);
  // Only a weak one is converted, and no float to an integer.
  compiler::Value value_like(const Array& x, abstract::DType dtype);
  compiler::Value value(const Ref& ref);
  compiler::Values values(const Arrays& arrays);

  Array array(compiler::Value value, bool is_weak = false) const;
  Arrays arrays(const compiler::Values& values) const;
  compiler::Builder::Body body(const detail::Body& function);

 private:
  compiler::Value recorded(const Array& x);
  compiler::Value add_slot(compiler::Input input, Slot slot);
  size_t add_ref(const Ref& ref);

  compiler::Builder builder_;
  uint64_t serial_;
  Trace* outer_;
  std::vector<Slot> slots_;
  compiler::Values slot_values_;
  std::map<const RefImpl*, size_t> slots_of_refs_;
  std::map<int64_t, Dim> symbols_;
  std::map<std::string, Dim> examples_;
  std::vector<Guard> guards_;
  size_t argument_count_ = 0;
};

// Runs `action(trace)`, and blames any fault on the traced function.
template <class Action>
auto traced(Action action) {
  Trace& trace = Trace::current();
  return translated([&] { return action(trace); }, "TraceError");
}

}  // namespace tenon::internal
