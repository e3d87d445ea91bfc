#include "formats/checkpoints/folder.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "formats/confined_path.h"
#include "formats/mapped_file.h"
#include "formats/tensors/json_limits.h"
#include "formats/tensors/tensors.h"

namespace tenon::formats::checkpoints {
namespace {

using compiler::fail;
using Json = nlohmann::json;

constexpr size_t kLongestJson = 16 << 20;
constexpr int kDeepestSetting = 4;
constexpr size_t kLongestSettingName = 256, kMostSettings = 65536;
constexpr char kWholeFile[] = "model.safetensors", kIndexFile[] = "model.safetensors.index.json";

constexpr std::string_view kWrappers[] = {"base_model.model.", "model.", "language_model.",
                                          "model.", "transformer."};
constexpr std::string_view kOtherModalities[] = {"vision_tower.", "multi_modal_projector."};
// Tables that older versions of transformers saved, though they follow from the settings.
constexpr std::string_view kDerivedTables[] = {"rotary_emb.inv_freq", ".attn.bias",
                                               ".attn.masked_bias"};

std::string file_in(const std::string& folder, const std::string& name) {
  return confined_path(std::filesystem::path(folder) / "config.json", name);
}

Json read_json_object(const std::string& path, std::string_view name) {
  const auto file = MappedFile::open(path);
  if (file->bytes().size() > kLongestJson) {
    fail("{} is longer than the limit of {} MiB", name, kLongestJson >> 20);
  }
  if (const auto excess = json_excess(file->bytes())) fail("{} {}", name, *excess);
  Json json = Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) fail("{} is not a JSON object", name);
  return json;
}

// An object, or a list of mixed items, is only seen to be there.
Setting setting_of(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  const auto is_list_of = [&](auto is_item) {
    return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(is_item));
  };
  if (is_list_of(&Json::is_string)) return value.get<std::vector<std::string>>();
  return is_list_of(&Json::is_number) ? value.get<std::vector<double>>() : std::vector<double>();
}

void add_settings(const Json& object, const std::string& prefix, int depth, SettingValues& values) {
  for (auto item = object.begin(); item != object.end(); ++item) {
    if (item.key().size() > kLongestSettingName) continue;
    values[prefix + item.key()] = setting_of(*item);
    if (values.size() > kMostSettings)
      fail("config.json has more keys than the limit of {}", kMostSettings);
    if (item->is_object() && depth < kDeepestSetting) {
      add_settings(*item, prefix + item.key() + ".", depth + 1, values);
    }
  }
}

std::set<std::string> weight_files(const std::string& folder) {
  const auto has = [&](const char* name) {
    std::error_code error;
    return std::filesystem::exists(std::filesystem::path(folder) / name, error);
  };
  if (has(kWholeFile)) return {kWholeFile};
  if (!has(kIndexFile)) {
    fail("it has neither {} nor {}\n  {}", kWholeFile, kIndexFile,
         has("pytorch_model.bin") ? "PyTorch's pickles are not read; save the model as safetensors"
                                  : "for a model in another format, name its file in the folder");
  }
  const Json index = read_json_object(file_in(folder, kIndexFile), kIndexFile);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object()) fail("{} has no weight_map", kIndexFile);
  std::set<std::string> files;
  for (const Json& file : *map) {
    if (!file.is_string()) fail("the weight_map of {} must name files", kIndexFile);
    files.insert(file.get<std::string>());
  }
  return files;
}

// Nothing for a tensor that no architecture reads.
std::optional<std::string> unwrapped_name(std::string_view name) {
  for (const std::string_view prefix : kWrappers) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  if (std::ranges::any_of(kOtherModalities, [&](auto part) { return name.starts_with(part); }) ||
      std::ranges::any_of(kDerivedTables, [&](auto part) { return name.ends_with(part); })) {
    return std::nullopt;
  }
  return std::string(name);
}

void add_tensors_of(const std::string& path, StoredTensors& tensors) {
  const Safetensors file = read_safetensors(path);
  for (const NamedTensor& named : file.tensors) {
    const std::optional<std::string> key = unwrapped_name(named.name);
    if (!key) continue;
    const ffi::Tensor& tensor = named.tensor;
    const auto* const data = static_cast<const char*>(tensor.data());
    const compiler::Constant constant{.dtype = DLDataType(tensor.dtype()),
                                      .shape = {tensor.shape().begin(), tensor.shape().end()},
                                      .data = {std::make_shared<ffi::Tensor>(tensor), data},
                                      .mapped = std::less_equal()(file.mapping.begin(), data) &&
                                                std::less()(data, file.mapping.end())};
    if (!tensors.emplace(*key, StoredWeights{.constant = constant, .name_in_file = named.name})
             .second) {
      fail("it has two tensors called {}", in_quotes(*key));
    }
  }
}

}  // namespace

Settings folder_settings(const std::string& folder) {
  const Json config =
      read_json_object(std::filesystem::path(folder) / "config.json", "config.json");
  SettingValues values;
  add_settings(config, "", 0, values);
  if (const auto text = config.find("text_config"); text != config.end() && text->is_object()) {
    add_settings(*text, "", 0, values);
  }
  Settings settings(std::move(values), /*is_gguf=*/false);
  settings.refuse_if_set({"quantization_config.quant_method"});
  settings.refuse_if_set({"quantization_config"});
  return settings;
}

StoredTensors folder_tensors(const std::string& folder) {
  StoredTensors tensors;
  for (const std::string& name : weight_files(folder)) {
    add_tensors_of(file_in(folder, name), tensors);
  }
  return tensors;
}

Adapter read_adapter(const std::string& folder) {
  constexpr char kConfig[] = "adapter_config.json";
  const Json config = read_json_object(std::filesystem::path(folder) / kConfig, kConfig);
  const auto setting = [&](const char* name) { return config.value(name, Json()); };
  if (setting("peft_type") != "LORA") fail("the peft_type of {} must be \"LORA\"", kConfig);
  for (const char* name : {"use_dora", "rank_pattern", "alpha_pattern", "layer_replication",
                           "alora_invocation_tokens"}) {
    if (!setting(name).empty() && setting(name) != false)
      fail("an adapter with {} is not supported", name);
  }
  const Json rank = setting("r"), alpha = setting("lora_alpha");
  if (!rank.is_number() || !alpha.is_number() || rank <= 0)
    fail("{} needs a positive r, and lora_alpha", kConfig);
  const double divisor =
      setting("use_rslora") == true ? std::sqrt(rank.get<double>()) : rank.get<double>();
  Adapter adapter{.scale = alpha.get<double>() / divisor};
  add_tensors_of(file_in(folder, "adapter_model.safetensors"), adapter.tensors);
  return adapter;
}

}  // namespace tenon::formats::checkpoints
