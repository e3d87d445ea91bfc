#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/display.h"
#include "cli/input_arguments.h"
#include "cli/model_arguments.h"
#include "formats/tensors/preview.h"
#include "formats/tensors/tensors.h"
#include "tenon/abstract/dtype.h"

namespace tenon::cli {
namespace {

struct RunArguments {
  ModelArguments model;
  InputArguments inputs;
  std::string output, load_state, save_state;
};

// A list's items are NAME.0, NAME.1 and so on. An optional that is absent gives nothing.
void flatten(const std::string& name, ffi::ValueView value,
             std::vector<formats::NamedTensor>& flat) {
  if (value.is<Tensor>()) flat.push_back({name, value.as<Tensor>()});
  if (!value.is<ffi::Array>()) return;
  size_t position = 0;
  for (const ffi::ValueView item : value.as<ffi::Array>()) {
    flatten(fmt::format("{}.{}", name, position++), item, flat);
  }
}

void check_destinations(const RunArguments& arguments) {
  if (arguments.output.empty()) return;
  for (const char* other : {".npy", ".json", ".pb", ".safetensors"}) {
    if (arguments.output.ends_with(other)) {
      throw UsageError(fmt::format("--output writes a .npz file, not {}", other));
    }
  }
  const auto place = [](const std::string& path) {
    return std::filesystem::absolute(path).lexically_normal();
  };
  if (!arguments.save_state.empty() && place(arguments.output) == place(arguments.save_state)) {
    throw UsageError("--output and --save-state name the same file");
  }
}

int run(const RunArguments& arguments) {
  check_destinations(arguments);
  const Model model = arguments.model.load();
  Session session =
      arguments.load_state.empty() ? model.session() : model.session(arguments.load_state);
  const Outputs outputs = session.run(arguments.inputs.read(model));
  std::vector<formats::NamedTensor> tensors;
  std::set<std::string> seen;  // A model may list one output twice.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = outputs.names()[i];
    if (seen.insert(name).second) flatten(name, outputs.values()[i], tensors);
  }
  if (!arguments.output.empty()) formats::write_npz(arguments.output, tensors);
  // Last, so that a run whose outputs were lost can be repeated from the same state.
  if (!arguments.save_state.empty()) session.save(arguments.save_state);
  if (!arguments.output.empty()) return 0;
  for (const auto& [name, tensor] : tensors) {
    fmt::print("{}: {}[{}] = {}\n", printable(name), abstract::name(tensor.dtype()),
               fmt::join(tensor.shape(), ", "), formats::preview(tensor));
  }
  return 0;
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  const Flags own = {
      {"-o,--output", &arguments->output, "Write the outputs here instead of printing them",
       "OUT.npz"},
      {"--load-state", &arguments->load_state, "Start from a saved state", "FILE"},
      {"--save-state", &arguments->save_state, "Save the state after the run", "FILE"},
  };
  return {"run", "Run a model once",
          arguments->inputs.file_flags() + own + arguments->model.flags(),
          [arguments] { return run(*arguments); }};
}

}  // namespace tenon::cli
