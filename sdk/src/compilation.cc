#include "sdk/src/compilation.h"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

#include "formats/checkpoints/checkpoints.h"
#include "formats/mapped_file.h"
#include "formats/onnx/header.h"
#include "formats/text/text.h"
#include "runtime/host/environment.h"
#include "sdk/src/errors.h"
#include "sdk/src/store.h"

namespace tenon::internal {
namespace {

constexpr std::string_view kPrecisions[] = {"f32", "bf16", "int8", "tf32", "f16"};

Options checked(Options options) {
  if (options.threads < 0) fail("ValueError", "threads must not be negative");
  if (!std::ranges::count(kPrecisions, options.precision)) {
    fail("ValueError", "precision must be f32, bf16, int8, tf32 or f16, not \"{}\"",
         options.precision);
  }
  if (!(options.timeout >= 0)) fail("ValueError", "timeout must be a number of seconds");
  for (const std::string& path : options.plugin_paths) {
    if (std::error_code error; !std::filesystem::exists(path, error))
      fail("OSError", "there is no plugin file or folder \"{}\"", path);
  }
  for (const auto& [name, size] : options.likely_sizes) {
    if (size < 0) fail("ValueError", "the likely value of the size \"{}\" is negative", name);
  }
  for (const std::string& name : options.outputs) {
    if (std::ranges::count(options.outputs, name) > 1)
      fail("ValueError", "outputs lists \"{}\" twice", name);
  }
  return options;
}

// Once in the process, since each eager operation is a compilation of its own.
void print_once(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> printed;
  const std::lock_guard lock(mutex);
  if (printed.insert(warning).second) fmt::print(stderr, "tenon: warning: {}\n", warning);
}

// A pair's output may be followed by a starting shape.
bool names_output(std::string_view paired, const std::string& output) {
  return paired == output || paired.starts_with(output + "[");
}

}  // namespace

Source Source::open(const std::string& path) {
  if (formats::is_checkpoint_folder(path)) return {.path = path, .is_folder = true};
  const auto file = formats::MappedFile::open(path);
  return {{file->bytes(), file, true}, path, std::filesystem::absolute(path)};
}

Source Source::copy_of(std::string_view contents, const std::optional<std::string>& folder) {
  const auto copy = std::make_shared<const std::string>(contents);
  return {{*copy, copy},
          {},
          folder ? std::optional(std::filesystem::path(*folder) / "<memory>") : std::nullopt};
}

Source::Format Source::format() const {
  if (is_folder || path.ends_with(".gguf") || formats::is_gguf(contents.bytes))
    return Format::kCheckpoint;
  if (path.ends_with(".tn") || formats::is_text(contents.bytes)) return Format::kText;
  return contents.owner ? Format::kOnnx : Format::kNone;
}

std::map<std::string, std::string> Source::metadata() const {
  if (format() == Format::kOnnx) return formats::read_onnx_header(contents.bytes).metadata;
  if (format() != Format::kCheckpoint) return {};
  return formats::checkpoint_metadata({path, contents.bytes, contents.owner});
}

Pipeline::Pipeline(Options options)
    : options_(checked(std::move(options))),
      discovery_(options_.backend.empty()
                     ? plugins::discover_scored(options_.plugin_paths)
                     : plugins::discover_beside(options_.backend, options_.plugin_paths)),
      environment_(runtime::make_environment(discovery_)) {
  environment_.optimise = options_.optimise;
}

compiler::Program Pipeline::read(const Source& source, formats::OnnxOptions known) const {
  const formats::OnnxBytes& contents = source.contents;
  const bool is_checkpoint = source.format() == Source::Format::kCheckpoint;
  const bool is_text = source.format() == Source::Format::kText;
  if (is_text && !options_.trainable.empty())
    fail("ValueError", "only an ONNX model or a checkpoint has initializers to train");
  if (!is_checkpoint && !options_.adapter.empty())
    fail("ValueError", "only a language model's checkpoint takes an adapter");
  if (is_checkpoint) {
    return formats::read_checkpoint({source.path, contents.bytes, contents.owner, contents.mapped},
                                    environment_,
                                    {options_.precision, options_.adapter, options_.trainable});
  }
  if (is_text) {
    return formats::parse_text(source.contents.bytes, environment_,
                               source.path.empty() ? source.place.value_or("") : source.path);
  }
  known.seed = options_.seed;
  known.trainable = options_.trainable;
  for (const auto& pair : options_.state.names) known.state.push_back(pair.first);
  if (!options_.outputs.empty())
    known.choose_outputs = [this](const auto& all) { return outputs_to_import(all); };
  try {
    return formats::import_onnx(source.contents, source.place, environment_, known);
  } catch (const formats::DeferredImport&) {
    throw;
  } catch (const compiler::Error& error) {
    if (source.path.empty()) throw;
    compiler::fail("{}: {}", source.path, error.what());
  }
}

std::vector<std::string> Pipeline::outputs_to_import(const std::vector<std::string>& all) const {
  for (const std::string& name : options_.outputs) {
    if (!std::ranges::count(all, name))
      compiler::fail("outputs: the model has no output \"{}\"\n  its outputs are {}", name,
                     quoted_names(all));
  }
  std::vector<std::string> kept = options_.outputs;
  for (const std::string& name : all) {
    const auto is_its_pair = [&](const auto& pair) { return names_output(pair.second, name); };
    if ((options_.state.automatic && name.starts_with("present.")) ||
        std::ranges::any_of(options_.state.names, is_its_pair)) {
      kept.push_back(name);
    }
  }
  return kept;
}

std::vector<compiler::StatePair> Pipeline::state_pairs(const compiler::Program& program) const {
  std::vector<compiler::StatePair> pairs;
  if (options_.state.automatic) pairs = compiler::automatic_pairs(program);
  std::erase_if(pairs, [&](const auto& pair) { return options_.state.names.contains(pair.input); });
  for (const auto& [input, output] : options_.state.names) pairs.push_back({input, output});
  return pairs;
}

std::vector<compiler::Output> Pipeline::visible_outputs(
    std::vector<compiler::Output> all, const std::vector<compiler::StatePair>& pairs) const {
  std::erase_if(all, [&](const compiler::Output& output) {
    return std::ranges::any_of(pairs,
                               [&](auto& pair) { return names_output(pair.output, output.name); });
  });
  if (options_.outputs.empty()) return all;
  std::vector<compiler::Output> chosen;
  for (const std::string& name : options_.outputs) {
    const auto found = std::ranges::find(all, name, &compiler::Output::name);
    if (found == all.end())
      fail("ModelError", "outputs: the model has no output \"{}\", or it is kept as state", name);
    chosen.push_back(*found);
  }
  return chosen;
}

compiler::Program Pipeline::apply_signature(compiler::Program program) const {
  const std::vector<compiler::StatePair> pairs = state_pairs(program);
  visible_outputs(program.outputs, pairs);  // Refuses an output that is state.
  if (!pairs.empty()) program = compiler::pair_state(program, environment_, pairs);
  if (options_.outputs.empty()) return program;
  return compiler::keep_outputs(std::move(program), environment_, options_.outputs);
}

std::shared_ptr<const Compilation> Pipeline::compile(compiler::Program program,
                                                     runtime::StateUse use) const {
  runtime::BackendOptions settings = options_.backend_options;
  settings["threads"] = std::to_string(options_.threads);
  settings["precision"] = options_.precision;
  std::vector<std::string> warnings;
  const auto store = options_.cache.empty()
                         ? nullptr
                         : std::make_shared<DiskStore>(options_.cache, options_.cache_limit);
  runtime::Backends backends =
      runtime::open_backends(discovery_, options_.backend, settings, warnings,
                             {.store = store, .likely_sizes = options_.likely_sizes});
  auto placed = std::make_shared<const runtime::Model>(compiler::optimise(program, environment_),
                                                       environment_, std::move(backends), use);
  warnings.insert(warnings.end(), placed->warnings().begin(), placed->warnings().end());
  if (store && !store->problem().empty())
    warnings.push_back("the cache has not kept all that it was given: " + store->problem());
  // Only a model that is compiled as it is loaded has a list of warnings that the user will see.
  if (use != runtime::StateUse::kSessions) std::ranges::for_each(warnings, print_once);
  return std::make_shared<const Compilation>(
      Compilation{std::move(program), std::move(placed), std::move(warnings)});
}

compiler::Constant constant_of(ffi::TensorView tensor) {
  const auto copy = std::make_shared<const Tensor>(Tensor::copy_of(tensor));
  return {tensor.dl_tensor().dtype,
          {tensor.shape().begin(), tensor.shape().end()},
          {copy, copy->data()}};
}

Tensor tensor_of(const compiler::Constant& constant) {
  return Tensor::wrap(constant.dtype, constant.shape, constant.data.get(), constant.data);
}

}  // namespace tenon::internal
