#include "sdk/packed/conversions.h"

#include "sdk/src/errors.h"
#include "tenon/abstract/dtype.h"

namespace tenon {
namespace {

using ffi::ValueView;
using packed::Boxed;

void set_option(Options& options, std::string_view name, ValueView value) {
  using Texts = std::vector<std::string>;
  if (name == "backend") {
    options.backend = value.as<std::string>();
  } else if (name == "threads") {
    options.threads = value.as<int>();
  } else if (name == "precision") {
    options.precision = value.as<std::string>();
  } else if (name == "state") {
    options.state = value.is<std::string>() ? StatePairs(value.as<std::string>().c_str())
                                            : StatePairs(value.as<StatePairs::Names>());
  } else if (name == "seed") {
    options.seed = value.as<uint64_t>();
  } else if (name == "plugin_paths") {
    options.plugin_paths = value.as<Texts>();
  } else if (name == "backend_options") {
    options.backend_options = value.as<std::map<std::string, std::string>>();
  } else if (name == "trainable") {
    options.trainable = value.as<Texts>();
  } else if (name == "memory_budget") {
    options.memory_budget = value.as<size_t>();
  } else if (name == "timeout") {
    options.timeout = value.as<double>();
  } else if (name == "outputs_on_device") {
    options.outputs_on_device = value.as<bool>();
  } else if (name == "optimise") {
    options.optimise = value.as<bool>();
  } else if (name == "likely_sizes") {
    options.likely_sizes = value.as<std::map<std::string, int64_t>>();
  } else if (name == "adapter") {
    options.adapter = value.as<std::string>();
  } else if (name == "cache") {
    options.cache = value.as<std::string>();
  } else if (name == "cache_limit") {
    options.cache_limit = value.as<uint64_t>();
  } else if (name == "outputs") {
    options.outputs = value.as<Texts>();
    if (options.outputs.empty())
      internal::fail("ValueError", "it names none; leave it out for all");
  } else {
    internal::fail("TypeError", "there is no such option");
  }
}

}  // namespace

Options packed::options_of(ValueView settings) {
  Options options;
  if (settings.is_none()) return options;
  for (const auto& [key, value] : settings.as<ffi::Map>()) {
    const auto name = key.as<std::string>();
    try {
      if (!value.is_none()) set_option(options, name, value);
    } catch (const Error& error) {
      throw Error(std::string(error.kind()), name + ": " + error.what());
    }
  }
  return options;
}

DType packed::dtype_from(ValueView value) {
  if (value.is<DType>()) return value.as<DType>();
  const auto name = value.as<std::string>();
  if (const auto dtype = DType::named(name)) return *dtype;
  if (const auto dtype = abstract::parse_dtype(name)) return *dtype;
  internal::fail("TypeError", "tensors of {} are not supported", name);
}

Dim ffi::Convert<Dim>::unpack(const TenonValue& raw) {
  const ValueView value(raw);
  return value.is<Boxed<Dim>>() ? value.as<Boxed<Dim>>().value : Dim(value.as<int64_t>());
}

Value ffi::Convert<Dim>::pack(const Dim& size) {
  return size.constant() ? Value(*size.constant()) : Value(Boxed<Dim>{size});
}

Array ffi::Convert<Array>::unpack(const TenonValue& raw) {
  const ValueView value(raw);
  if (value.is<Boxed<tenon::Array>>()) return value.as<Boxed<tenon::Array>>().value;
  if (value.is<Boxed<Dim>>()) return value.as<Boxed<Dim>>().value;
  if (value.is<Ref>()) return value.as<Ref>().get();
  if (value.is<Tensor>()) return value.as<Tensor>();
  if (raw.tag == TENON_BOOL) return value.as<bool>();
  if (raw.tag == TENON_FLOAT) return value.as<double>();
  if (raw.tag == TENON_INT || raw.tag == TENON_UINT) return value.as<int64_t>();
  internal::fail("TypeError", "expected an array or a number, not {}", value.type().str());
}

Value ffi::Convert<Array>::pack(const tenon::Array& x) { return Boxed<tenon::Array>{x}; }

Index ffi::Convert<Index>::unpack(const TenonValue& raw) {
  const ValueView value(raw);
  if (value.is_none()) return new_axis;
  if (value.is<std::string>()) return ellipsis;
  if (value.is<int64_t>() || value.is<Boxed<Dim>>()) return value.as<Dim>();
  if (!value.is<Array>()) return value.as<tenon::Array>();
  const auto parts = value.as<Array>();
  return Slice{parts[0].as<std::optional<Dim>>(), parts[1].as<std::optional<Dim>>(),
               parts[2].as<int64_t>()};
}

}  // namespace tenon
