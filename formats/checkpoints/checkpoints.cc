#include "formats/checkpoints/checkpoints.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "formats/checkpoints/architectures/architectures.h"
#include "formats/checkpoints/folder.h"
#include "formats/checkpoints/gguf.h"
#include "formats/mapped_file.h"

namespace tenon::formats {
namespace {

using namespace checkpoints;

struct Architecture {
  Name name;  // A folder's `model_type`, and a GGUF file's `general.architecture`.
  Value (*build)(Decoder& decoder);
};

constexpr Architecture kArchitectures[] = {
    {{"gemma3", "gemma3"}, gemma3},  // With images. Only its text model is read.
    {{"gemma3_text"}, gemma3},      {{"gpt2", "gpt2"}, gpt2},    {{"llama", "llama"}, llama},
    {{"mistral"}, mistral},         {{"qwen2", "qwen2"}, qwen2}, {{"qwen3", "qwen3"}, qwen3},
};

const Architecture& architecture_of(const Settings& settings) {
  std::vector<std::string_view> known;
  for (const Architecture& each : kArchitectures) {
    const std::string_view name = settings.choose(each.name);
    if (name.empty()) continue;
    if (name == settings.architecture()) return each;
    known.push_back(name);
  }
  fail("the architecture {} is not supported\n  those that are: {}",
       in_quotes(settings.architecture()), fmt::to_string(fmt::join(known, ", ")));
}

DType cache_dtype(std::string_view precision) {
  if (precision == "bf16") return abstract::bfloat16;
  return precision == "int8" || precision == "f16" ? abstract::float16 : abstract::float32;
}

template <class Read>
auto naming_the_file(const std::string& path, Read read) {
  try {
    return read();
  } catch (const compiler::Error& error) {
    if (path.empty()) throw;
    fail("{}: {}", path, error.what());
  }
}

}  // namespace

bool is_gguf(std::string_view bytes) { return bytes.starts_with("GGUF"); }

bool is_checkpoint_folder(const std::string& path) {
  std::error_code error;
  return !path.empty() && path.find('\0') == path.npos &&
         std::filesystem::exists(std::filesystem::path(path) / "config.json", error);
}

compiler::Program read_checkpoint(const CheckpointSource& source,
                                  const compiler::Environment& environment,
                                  const CheckpointOptions& options) {
  const bool is_folder = source.bytes.empty();
  if (!is_folder && !options.adapter.empty())
    fail("an adapter needs the model's folder, since GGUF renames and reorders its tensors");
  const Adapter adapter =
      options.adapter.empty()
          ? Adapter()
          : naming_the_file(options.adapter, [&] { return read_adapter(options.adapter); });
  return naming_the_file(source.path, [&] {
    const Settings settings = is_folder ? folder_settings(source.path) : gguf_settings(source);
    const Architecture& architecture = architecture_of(settings);
    Decoder decoder(settings, is_folder ? folder_tensors(source.path) : gguf_tensors(source),
                    adapter, options.trainable, environment, cache_dtype(options.precision));
    return decoder.finish(architecture.build(decoder));
  });
}

std::map<std::string, std::string> checkpoint_metadata(const CheckpointSource& source) {
  return (source.bytes.empty() ? folder_settings(source.path) : gguf_settings(source)).as_text();
}

SettingValues read_gguf_metadata(const std::string& path) {
  const auto file = MappedFile::open(path);
  return naming_the_file(path, [&] { return gguf_metadata(file->bytes()); });
}

}  // namespace tenon::formats
