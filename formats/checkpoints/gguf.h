// A GGUF file is a header of metadata and of tensors' descriptions, and then the tensors' bytes.
#pragma once

#include "formats/checkpoints/checkpoints.h"
#include "formats/checkpoints/stored_weights.h"

namespace tenon::formats::checkpoints {

SettingValues gguf_metadata(std::string_view bytes);
// The same without the tokenizer, which is large.
Settings gguf_settings(const CheckpointSource& source);
// With those of the other files, if the model is split.
StoredTensors gguf_tensors(const CheckpointSource& source);

}  // namespace tenon::formats::checkpoints
