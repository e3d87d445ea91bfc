#include "cli/input_arguments.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>

#include "cli/model_arguments.h"
#include "formats/mapped_file.h"
#include "formats/onnx/tensor_file.h"
#include "formats/tensors/convert.h"
#include "formats/tensors/tensors.h"
#include "sdk/src/errors.h"
#include "tenon/abstract/dtype.h"

namespace tenon::cli {
namespace {

using formats::NamedTensor;
using internal::fail;

struct InputFile {
  std::string name, path;
};

// Either side may have a "=" of its own, so the model's names and the disk decide.
InputFile parse_file(const std::string& argument, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (argument.starts_with(port.name + "="))
      return {port.name, argument.substr(port.name.size() + 1)};
  }
  std::error_code ignored;
  const size_t sign = argument.find('=');
  if (sign == argument.npos || std::filesystem::exists(argument, ignored)) return {"", argument};
  if (!std::filesystem::exists(argument.substr(sign + 1), ignored)) return {"", argument};
  return {argument.substr(0, sign), argument.substr(sign + 1)};
}

std::vector<NamedTensor> read_file(const std::string& path, const formats::DTypeChooser& chooser) {
  if (!path.ends_with(".pb")) return formats::read_tensors(path, chooser);
  const auto file = formats::MappedFile::open(path);
  try {
    const auto [name, tensor] = formats::read_onnx_tensor(file->bytes());
    return {{name, tensor}};
  } catch (const std::runtime_error& error) {
    fail("ValueError", "{}: {}", path, error.what());
  }
}

// NAME= renames a file's only tensor, or picks that one of several.
NamedTensor pick(std::vector<NamedTensor> tensors, const InputFile& file) {
  if (tensors.size() == 1) return {file.name, tensors[0].tensor};
  const auto found = std::ranges::find(tensors, file.name, &NamedTensor::name);
  if (found != tensors.end()) return *found;
  fail("KeyError", "{} holds {} tensors, and none is named \"{}\"", file.path, tensors.size(),
       file.name);
}

// The list of which `name` is an item, as in NAME.0, or else the input of that name.
std::vector<Port>::const_iterator find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto exact = std::ranges::find(ports, name, &Port::name);
  if (exact != ports.end()) return exact;
  const auto list = std::ranges::find(ports, name.substr(0, name.rfind('.')), &Port::name);
  return list != ports.end() && list->is_list ? list : ports.end();
}

// NAME.0, NAME.1 and so on become one input. An empty vector stands for an empty list.
void gather_lists(Inputs& inputs, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (!port.is_list) continue;
    const auto whole = inputs.find(port.name);
    if (whole != inputs.end() &&
        !std::ranges::equal(whole->second.as<Tensor>().shape(), std::array{0})) {
      fail("TypeError", "input \"{0}\" is a list\n  name its items {0}.0, {0}.1 and so on",
           port.name);
    }
    std::vector<Value> items;
    while (auto item = inputs.extract(fmt::format("{}.{}", port.name, items.size())))
      items.push_back(std::move(item.mapped()));
    if (whole != inputs.end() || !items.empty())
      inputs[port.name] = ffi::Array(ffi::ValueSpan(items));
  }
}

std::vector<std::string> symbols_of(const Model& model) {
  std::vector<std::string> symbols;
  for (const Port& port : model.inputs()) {
    for (const Dim& size : port.shape.value_or(Shape())) {
      for (const std::string& symbol : size.symbols()) {
        if (!std::ranges::count(symbols, symbol)) symbols.push_back(symbol);
      }
    }
  }
  return symbols;
}

std::map<std::string, Dim> checked_sizes(const Sizes& given,
                                         const std::vector<std::string>& symbols) {
  std::map<std::string, Dim> sizes;
  for (const auto& [name, size] : given) {
    if (!std::ranges::count(symbols, name)) {
      fail("KeyError", "the model has no size \"{}\"; its sizes are {}", name,
           internal::quoted_names(symbols));
    }
    sizes[name] = size;
  }
  return sizes;
}

// Ones are valid as masks, as lengths and nearly always as indices.
Tensor invent(DType dtype, const std::vector<int64_t>& shape) {
  const Tensor values = Tensor::empty(float32, shape);
  std::mt19937 random;
  std::uniform_real_distribution<float> uniform(0.25, 1);
  const bool is_real = abstract::is_floating(dtype);
  for (float& value : values.values<float>()) value = is_real ? uniform(random) : 1;
  return formats::cast(values, dtype, "a made-up input");
}

}  // namespace

Flags InputArguments::file_flags() {
  return {{"-i,--input", &files_, "A .npy, .npz, .pb, .safetensors or .json file", "[NAME=]FILE"}};
}

Flags InputArguments::flags() {
  return file_flags() +
         Flags{{"--dim", &sizes_, "A size of the inputs that are made up", "NAME=N"}};
}

Sizes InputArguments::given_sizes() const { return parse_sizes(sizes_, "--dim"); }

Inputs InputArguments::read(const Model& model) const {
  const std::vector<Port>& ports = model.inputs();
  Inputs inputs;
  std::vector<std::string> nameless;  // Read last, so that they take the places that are left.
  const auto free_port = [&](size_t skipped) {
    return std::ranges::find_if(
        ports, [&](const Port& port) { return !inputs.contains(port.name) && skipped-- == 0; });
  };
  const auto add_file = [&](const std::string& argument, bool by_position) {
    const InputFile file = parse_file(argument, ports);
    auto tensors = read_file(file.path, [&](std::string_view stored, size_t position) {
      const std::string_view name = file.name.empty() ? stored : file.name;
      const auto port = !name.empty() ? find_port(ports, name)
                        : by_position ? free_port(position)
                                      : ports.end();
      return port == ports.end() ? std::nullopt : std::optional(port->dtype);
    });
    if (!file.name.empty()) tensors = {pick(std::move(tensors), file)};
    if (!by_position && std::ranges::count(tensors, "", &NamedTensor::name)) {
      nameless.push_back(argument);
    }
    for (auto& [name, tensor] : tensors) {
      if (name.empty() != by_position) continue;
      if (by_position && free_port(0) == ports.end()) {
        fail("TypeError", "{} is one tensor too many: the model has {} inputs", file.path,
             ports.size());
      }
      if (!inputs.emplace(by_position ? free_port(0)->name : name, tensor).second) {
        fail("ValueError", "input \"{}\" is given twice, the second time by {}", name, file.path);
      }
    }
  };
  for (const std::string& argument : files_) add_file(argument, false);
  for (const std::string& argument : nameless) add_file(argument, true);
  gather_lists(inputs, ports);
  return inputs;
}

Inputs InputArguments::read_or_invent(const Model& model) const {
  Inputs inputs = read(model);
  const std::vector<std::string> symbols = symbols_of(model);
  const std::map<std::string, Dim> asked = checked_sizes(given_sizes(), symbols);
  std::map<std::string, Dim> sizes = asked;
  for (const std::string& symbol : symbols) sizes.emplace(symbol, 1);
  for (const Port& port : model.inputs()) {
    if (!inputs.contains(port.name) || !port.shape || port.is_list) continue;
    const auto given = inputs.at(port.name).as<Tensor>();
    for (size_t axis = 0; axis < std::min(given.rank(), port.shape->size()); ++axis) {
      const std::optional<std::string> symbol = (*port.shape)[axis].as_symbol();
      if (!symbol) continue;
      const Dim size = given.shape()[axis];
      if (asked.contains(*symbol) && asked.at(*symbol) != size) {
        fail("ValueError", "--dim makes {} {}, but it is {} in input \"{}\"", *symbol,
             asked.at(*symbol).str(), size.str(), port.name);
      }
      sizes[*symbol] = size;
    }
  }
  for (const Port& port : model.inputs()) {
    if (inputs.contains(port.name) || port.has_default || port.is_optional) continue;
    if (!port.shape || port.is_list) {
      fail("TypeError", "input \"{}\" is {}, which cannot be made up; give it with -i", port.name,
           port.type());
    }
    std::vector<int64_t> shape;
    for (const Dim& size : *port.shape)
      shape.push_back(size.substitute(sizes).constant().value_or(1));
    inputs[port.name] = invent(port.dtype, shape);
  }
  return inputs;
}

}  // namespace tenon::cli
