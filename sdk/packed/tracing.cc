// Recording, control flow, transforms and training, on flat lists of arrays.
#include "sdk/packed/conversions.h"
#include "sdk/tracing/compiled.h"
#include "sdk/tracing/models.h"
#include "sdk/tracing/packed_call.h"

namespace tenon::ffi {

template <>
struct TypeName<internal::Pipeline> {
  static constexpr const char* value = "tenon.Pipeline";
};

}  // namespace tenon::ffi

namespace tenon::packed {
namespace {

using ffi::Function;
using ffi::ValueView;
using internal::Compiled;
using internal::Pipeline;
using internal::Trace;
using internal::traced;
using F = const Function&;
using All = const Arrays&;
using Text = const std::string&;

detail::Body body_of(F function) {
  return [function](All given) { return function(given).as<Arrays>(); };
}

// A function that gives the results, or none for arguments that the recording does not hold for.
Function runner_of(std::shared_ptr<const Compiled> compiled) {
  return {"compiled", [compiled = std::move(compiled)](ffi::Arguments given) -> Value {
            std::vector<Compiled::Argument> arguments;
            arguments.reserve(given.size());
            for (const ValueView value : given) {
              arguments.push_back({value, value.is<Ref>() ? &value.as<Ref>() : nullptr});
            }
            if (!compiled->accepts(arguments)) return {};
            return internal::translated([&] { return compiled->run(arguments); });
          }};
}

internal::Recording record(const Pipeline& pipeline, F function) {
  Trace trace(pipeline.environment());
  const auto [results, names] = function().as<std::pair<Arrays, std::vector<std::string>>>();
  std::vector<compiler::Output> outputs;
  for (const std::string& name : names) outputs.push_back({name});
  return trace.finish(results, std::move(outputs));
}

Array add_input(Text name, ValueView dtype, const ffi::Array& sizes) {
  Shape shape;
  for (const ValueView size : sizes) {
    shape.push_back(size.is<std::string>() ? Dim::symbol(size.as<std::string>()) : size.as<Dim>());
  }
  return traced([&](Trace& trace) { return trace.add_input({name, dtype_from(dtype), shape}); });
}

void add_recording(Table& table) {
  table.emplace_back("pipeline", [](ValueView options) {
    return internal::translated([&] { return Pipeline(options_of(options)); });
  });
  // `function` declares the inputs, and returns the results and their names.
  table.emplace_back("record_function", [](const Pipeline& pipeline, F function, bool is_eager) {
    const auto use = is_eager ? Compiled::Use::kEager : Compiled::Use::kRepeated;
    return internal::translated(
        [&] {
          return runner_of(
              std::make_shared<const Compiled>(pipeline, record(pipeline, function), use));
        },
        "TraceError");
  });
  // Also gives a function that records the same program in another trace.
  table.emplace_back("record_to_repeat", [](const Pipeline& pipeline, F function) {
    return internal::translated(
        [&] {
          const internal::Recording recording = record(pipeline, function);
          const Function repeat("repeat", [recording](All given) {
            return traced([&](Trace& trace) { return trace.repeat(recording, given); });
          });
          return std::pair(runner_of(std::make_shared<const Compiled>(pipeline, recording)),
                           repeat);
        },
        "TraceError");
  });
  table.emplace_back("record_model", [](const Pipeline& pipeline, F function) {
    return internal::translated([&] { return model_of(pipeline, record(pipeline, function)); },
                                "TraceError");
  });
  table.emplace_back("add_argument", [](ValueView example) {
    return traced([&](Trace& trace) {
      return example.is<Ref>() ? Value(trace.add_argument(example.as<Ref>()))
                               : Value(trace.add_argument(example));
    });
  });
  table.emplace_back("add_input", add_input);
  table.emplace_back("set_label", [](Text label) { Trace::current().builder().set_label(label); });
  table.emplace_back("set_interrupt", [](F function) {
    static const auto* const kept = new Function(function);
    compiler::set_interrupt([] { (*kept)(); });
  });
}

void add_control(Table& table) {
  table.emplace_back("cond", [](const Array& predicate, F then, F otherwise) {
    return detail::cond(predicate, body_of(then), body_of(otherwise));
  });
  table.emplace_back("while_loop", [](F condition, F body, All initial) {
    return detail::while_loop(body_of(condition), body_of(body), initial);
  });
  table.emplace_back("scan", [](F body, All initial, All sequences,
                                const std::optional<Dim>& length, bool reverse) {
    return detail::scan(body_of(body), initial, sequences, length, reverse);
  });
}

// From a dtype and a list of sizes, in which none is unknown.
ArrayType array_type_of(ValueView given) {
  const auto parts = given.as<ffi::Array>();
  ArrayType type{dtype_from(parts[0])};
  for (const ValueView size : parts[1].as<ffi::Array>())
    type.shape.push_back(size.tag() == TENON_NONE ? Dim::unknown() : size.as<Dim>());
  return type;
}

PackedOperand packed_operand_of(Text role, ValueView value) {
  if (role == "array") return value.as<Array>();
  if (role == "result") return array_type_of(value);
  if (role == "reads") return reads(value.as<Ref>());
  if (role == "writes") return writes(value.as<Ref>());
  if (role == "accumulates") return accumulates(value.as<Ref>());
  return Value(value);
}

Arrays record_packed_call(F function, bool keeps_tensors, const std::vector<std::string>& roles,
                          const ffi::Array& values, const ffi::Array& returns) {
  std::vector<PackedOperand> operands;
  for (size_t i = 0; i < roles.size(); ++i)
    operands.push_back(packed_operand_of(roles[i], values[i]));
  std::vector<ArrayType> types;
  for (const ValueView type : returns) types.push_back(array_type_of(type));
  return call_packed(keeps_tensors ? internal::with_owned_tensors(function, operands) : function,
                     operands, types);
}

void add_transforms(Table& table) {
  table.emplace_back("jvp", [](F function, All primals, All tangents) {
    return detail::jvp(body_of(function), primals, tangents);
  });
  table.emplace_back("vjp", [](F function, All primals) {
    const auto both = detail::vjp(body_of(function), primals);
    return std::pair(both.first,
                     Function("pullback", [back = both.second](All given) { return back(given); }));
  });
  table.emplace_back("value_and_grad", [](F function, All primals) {
    return detail::value_and_grad(body_of(function), primals);
  });
  table.emplace_back("vmap",
                     [](F function, All arguments, const std::vector<std::optional<int64_t>>& axes,
                        Text name, const std::optional<Dim>& size) {
                       return detail::vmap(body_of(function), arguments, {axes, name, size});
                     });
  table.emplace_back(
      "remat", [](F function) { detail::remat([&](All) { return function(), Arrays(); }, {}); });
  table.emplace_back("custom_derivative", [](F function, All arguments, bool is_reverse, F rule) {
    return detail::custom_derivative(
        body_of(function), arguments, is_reverse,
        [&](All a, All b, All c) { return rule(a, b, c).as<Arrays>(); });
  });
}

template <class Optimiser>
Function step_of(Optimiser optimiser) {
  return {"step", [optimiser](const NamedArrays& gradients, const Array& rate) {
            optimiser.step(gradients, rate);
          }};
}

void add_training(Table& table) {
  using M = const Model&;
  table.emplace_back("call", [](M model, const NamedArrays& inputs, const NamedRefs& state) {
    return model(inputs, state);
  });
  table.emplace_back("initial_state", [](M model, const std::map<std::string, int64_t>& sizes) {
    return model.initial_state(sizes);
  });
  table.emplace_back("parameters", [](M model) { return model.parameters(); });
  table.emplace_back(
      "save_onnx", [](M model, const NamedRefs& refs, Text path) { model.save_onnx(refs, path); });
  table.emplace_back("sgd", [](const NamedRefs& refs, double momentum, double weight_decay) {
    return step_of(Sgd(refs, {momentum, weight_decay}));
  });
  table.emplace_back("adamw", [](const NamedRefs& refs, double beta1, double beta2, double epsilon,
                                 double weight_decay) {
    return step_of(AdamW(refs, {beta1, beta2, epsilon, weight_decay}));
  });
}

}  // namespace

void add_tracing(Table& table) {
  add_recording(table);
  add_control(table);
  table.emplace_back("call_packed", record_packed_call);
  add_transforms(table);
  add_training(table);
}

}  // namespace tenon::packed
