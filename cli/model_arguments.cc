#include "cli/model_arguments.h"

#include <iostream>

#include "cli/display.h"

namespace tenon::cli {

Flags ModelArguments::flags() {
  return {
      {"MODEL", &path_, "An ONNX model, a .tn program, a GGUF file or a Hugging Face folder"},
      {"--backend", &options_.backend, "Ask this backend first; fail if it is absent",
       "NAME[:DEVICE]"},
      {"--threads", &options_.threads, "The default is one for each core", "N"},
      {"--precision",
       &options_.precision,
       "Of the weights and arithmetic of products",
       "",
       {"f32", "bf16", "int8", "tf32", "f16"}},
      {"--state", &state_, "Keep these inputs as state; auto pairs a decoder's cache",
       "auto|none|INPUT=OUTPUT"},
      {"--only", &options_.outputs, "Compute only these outputs", "OUTPUT"},
      {"--seed", &options_.seed, "For random operators", "N"},
      {"--plugin-path", &options_.plugin_paths, "Look for plugins here first", "PATH"},
      {"--backend-option", &settings_, "Pass a setting to the backends", "NAME=VALUE"},
      {"--memory-budget", &memory_budget_, "Fail instead of allocating more", "BYTES"},
      {"--timeout", &options_.timeout, "Fail a run that takes longer", "SECONDS"},
      {"--no-optimise", &unoptimised_, "Run the program as it was written"},
  };
}

Options ModelArguments::options() const {
  Options options = options_;
  std::vector<std::string> pairs = state_;
  options.state.automatic = std::erase(pairs, "auto") > 0;
  std::erase(pairs, "none");
  options.state.names = split_pairs(pairs, "--state");
  options.backend_options = split_pairs(settings_, "--backend-option");
  options.memory_budget = memory_budget_.value_or(0);
  options.optimise = !unoptimised_;
  return options;
}

Model ModelArguments::load() const {
  Model model = tenon::load(path_, options());
  for (const std::string& warning : model.warnings()) {
    std::cerr << "warning: " << printable(warning, /*is_multiline=*/true) << '\n';
  }
  return model;
}

std::map<std::string, std::string> split_pairs(const std::vector<std::string>& pairs,
                                               const std::string& flag) {
  std::map<std::string, std::string> split;
  for (const std::string& pair : pairs) {
    const size_t sign = pair.find('=');
    if (sign == pair.npos) throw UsageError(flag + " takes NAME=VALUE, not \"" + pair + "\"");
    split[pair.substr(0, sign)] = pair.substr(sign + 1);
  }
  return split;
}

}  // namespace tenon::cli
