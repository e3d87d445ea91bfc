#include "cli/model_arguments.h"

#include <charconv>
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
      {"--adapter", &options_.adapter, "Apply this LoRA adapter to a language model", "FOLDER"},
      {"--cache", &options_.cache, "Keep packed weights and compiled kernels here", "FOLDER"},
      {"--cache-limit", &cache_limit_, "What the cache may hold; the default is 16 GiB", "BYTES"},
      {"--likely-size", &likely_sizes_, "The value that a size will mostly have", "NAME=N"},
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
  options.cache_limit = cache_limit_.value_or(options.cache_limit);
  options.likely_sizes = parse_sizes(likely_sizes_, "--likely-size");
  options.optimise = !unoptimised_;
  return options;
}

Model ModelArguments::load(const Sizes& likely) const {
  Options chosen = options();
  chosen.likely_sizes.insert(likely.begin(), likely.end());
  Model model = tenon::load(path_, chosen);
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

Sizes parse_sizes(const std::vector<std::string>& pairs, const std::string& flag) {
  Sizes sizes;
  for (const auto& [name, text] : split_pairs(pairs, flag)) {
    int64_t& size = sizes[name];
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), size);
    if (parsed.ec != std::errc() || *parsed.ptr != 0 || size < 0)
      throw UsageError(flag + " takes a size of 0 or more, not \"" + text + "\"");
  }
  return sizes;
}

}  // namespace tenon::cli
