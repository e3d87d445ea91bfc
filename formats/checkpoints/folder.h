// A Hugging Face folder: config.json, and model.safetensors or the shards that its index names.
// Of a model that also takes images, these give only the text model.
#pragma once

#include "formats/checkpoints/settings.h"
#include "formats/checkpoints/stored_weights.h"

namespace tenon::formats::checkpoints {

Settings folder_settings(const std::string& folder);
// Names lose the prefixes of the classes that wrap a model, such as "model." and "transformer.".
StoredTensors folder_tensors(const std::string& folder);
// As PEFT saves one: adapter_config.json and adapter_model.safetensors.
Adapter read_adapter(const std::string& folder);

}  // namespace tenon::formats::checkpoints
