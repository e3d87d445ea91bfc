// Functions of arrays, sizes and refs, under the names that Python gives them.
#include "compiler/ops/ops.h"
#include "sdk/packed/conversions.h"
#include "sdk/src/errors.h"
#include "sdk/tracing/trace.h"

namespace tenon::packed {
namespace {

using ffi::ValueView;
using X = const Array&;
using Text = const std::string&;

template <class Function>
using Named = std::initializer_list<std::pair<const char*, Function*>>;

template <class Function>
void add_all(Table& table, Named<Function> functions) {
  for (const auto& [name, function] : functions) table.emplace_back(name, function);
}

void add_functions(Table& table) {
  add_all<Array(X)>(table, {{"negative", operator-}, {"invert", operator~}, {"abs", abs}, {"sign", sign},
      {"floor", floor}, {"ceil", ceil}, {"round", round}, {"sqrt", sqrt}, {"exp", exp}, {"expm1", expm1},
      {"log", log}, {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tanh", tanh}, {"erf", erf},
      {"isnan", isnan}, {"isfinite", isfinite}, {"relu", relu}, {"sigmoid", sigmoid}, {"silu", silu},
      {"gelu", gelu}, {"flatnonzero", flatnonzero}, {"stop_gradient", stop_gradient}});
  add_all<Array(X, X)>(table, {{"add", operator+}, {"subtract", operator-}, {"multiply", operator*},
      {"divide", operator/}, {"floor_divide", floor_divide}, {"remainder", operator%}, {"power", power},
      {"bitwise_and", operator&}, {"bitwise_or", operator|}, {"bitwise_xor", operator^},
      {"left_shift", operator<<}, {"right_shift", operator>>}, {"less", operator<},
      {"less_equal", operator<=}, {"greater", (operator>)}, {"greater_equal", operator>=},
      {"equal", equal}, {"not_equal", not_equal}, {"arctan2", arctan2}, {"maximum", maximum},
      {"minimum", minimum}, {"matmul", matmul}});
  add_all<Array(X, const std::optional<Axes>&, bool)>(
      table, {{"sum", sum}, {"prod", prod}, {"mean", mean}, {"max", max}, {"min", min}});
  add_all<Array(X, int64_t)>(table, {{"argmax", argmax},
                                     {"argmin", argmin},
                                     {"cumsum", cumsum},
                                     {"cumprod", cumprod},
                                     {"argsort", argsort},
                                     {"softmax", softmax},
                                     {"log_softmax", log_softmax}});
  add_all<Array(X, const Shape&)>(table, {{"reshape", reshape}, {"broadcast_to", broadcast_to}});
  add_all<Array(X, const Axes&)>(table, {{"expand_dims", expand_dims}, {"squeeze", squeeze}});
  add_all<Array(const Arrays&, int64_t)>(table, {{"concatenate", concatenate}, {"stack", stack}});
  add_all<Array(Text)>(table, {{"axis_index", axis_index}, {"axis_size", axis_size}});
  table.emplace_back("axis_sum", axis_sum);
  table.emplace_back("arange", arange);
  table.emplace_back("einsum", einsum);
  table.emplace_back("layer_norm", layer_norm);
  table.emplace_back("pad", pad);
  table.emplace_back("take_along_axis", take_along_axis);
  table.emplace_back("transpose", transpose);
  table.emplace_back("where", where);
  table.emplace_back("astype", [](X x, ValueView dtype) { return astype(x, dtype_from(dtype)); });
  table.emplace_back("bitcast", [](X x, ValueView dtype) {
    return internal::traced([&](internal::Trace& trace) {
      return trace.array(compiler::bitcast(trace.value(x), dtype_from(dtype)));
    });
  });
  table.emplace_back("index", [](X x, const Indices& indices) { return x[indices]; });
  table.emplace_back("dtype", [](ValueView x) {
    return x.is<Ref>() ? x.as<Ref>().dtype() : x.as<Array>().dtype();
  });
  table.emplace_back("shape", [](ValueView x) {
    return x.is<Ref>() ? x.as<Ref>().shape() : x.as<Array>().shape();
  });
}

void add_sizes(Table& table) {
  table.emplace_back("size_arithmetic", [](Text name, const Dim& a, const Dim& b) {
    return internal::translated(
        [&] {
          const Dim result = name == "add"        ? a + b
                             : name == "sub"      ? a - b
                             : name == "mul"      ? a * b
                             : name == "floordiv" ? floor_div(a, b)
                                                  : mod(a, b);
          internal::Trace* const trace = internal::Trace::find();
          return trace ? trace->builder().bounded(result) : result;
        },
        "TraceError");
  });
  table.emplace_back("size_text", [](const Dim& size) { return size.str(); });
  table.emplace_back("value_of", value_of);
  table.emplace_back("as_size", as_size);
}

void add_refs(Table& table) {
  using R = const Ref&;
  using I = const Indices&;
  table.emplace_back("ref_new", [](ValueView initial, Text name, const Axes& growing) {
    const RefOptions options{name, growing};
    return initial.is<Tensor>() ? Ref(initial.as<Tensor>(), options)
                                : Ref(initial.as<Array>(), options);
  });
  table.emplace_back("ref_name", [](R ref) { return ref.name(); });
  table.emplace_back("ref_growing",
                     [](R ref) { return internal::Trace::impl_of(ref).options.growing; });
  table.emplace_back("ref_read", [](R ref) { return ref.read(); });
  table.emplace_back("ref_get", [](R ref, I indices) { return ref.get(indices); });
  add_all<void(R, I, X)>(table, {{"ref_set", [](R ref, I indices, X x) { ref.set(x, indices); }},
                                 {"ref_add", [](R ref, I indices, X x) { ref.add(x, indices); }}});
  table.emplace_back("ref_swap", [](R ref, I indices, X x) { return ref.swap(x, indices); });
  table.emplace_back("ref_append",
                     [](R ref, X x, std::optional<int64_t> axis) { ref.append(x, axis); });
  table.emplace_back("ref_freeze", [](R ref) { return ref.freeze(); });
  table.emplace_back("ref_as_leaf", detail::leaf_of);
  table.emplace_back("ref_from_leaf", detail::ref_of);
}

void add_tensors(Table& table) {
  table.emplace_back("copy", Tensor::copy_of);
  // For the dtypes that Python's buffers cannot name.
  table.emplace_back("reinterpret", [](const Tensor& bits, ValueView dtype) {
    const DType wanted = dtype_from(dtype);
    if (size_of(wanted) != size_of(bits.dtype())) throw Error("TypeError", "the widths differ");
    return Tensor::wrap(wanted, bits.shape(), bits.data(), std::make_shared<Tensor>(bits),
                        bits.strides());
  });
}

}  // namespace

void add_arrays(Table& table) {
  add_functions(table);
  add_sizes(table);
  add_refs(table);
  add_tensors(table);
}

}  // namespace tenon::packed
