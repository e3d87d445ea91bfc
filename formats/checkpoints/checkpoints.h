// Language models as they are published: a GGUF file, or a Hugging Face folder of safetensors.
// Each becomes a program from `input_ids` to the last position's `logits`, with its cache as state.
#pragma once

#include "compiler/ir/builder.h"
#include "formats/checkpoints/settings.h"

namespace tenon::formats {

struct CheckpointSource {
  std::string path;        // Empty for a file from memory.
  std::string_view bytes;  // Of a GGUF file. Empty for a folder.
  std::shared_ptr<const void> owner;
  bool mapped = false;  // They lie in a read-only file mapping.
};

bool is_gguf(std::string_view bytes);
bool is_checkpoint_folder(const std::string& path);

struct CheckpointOptions {
  std::string precision;  // The cache is as narrow as this permits.
  std::string adapter;    // The folder of one, if any.
  // Patterns of tensors that become inputs with defaults. With any, the program has no cache, and
  // gives the logits of every position.
  std::vector<std::string> trainable;
};

compiler::Program read_checkpoint(const CheckpointSource& source,
                                  const compiler::Environment& environment,
                                  const CheckpointOptions& options);

// Without lists, and without a GGUF file's tokenizer.
std::map<std::string, std::string> checkpoint_metadata(const CheckpointSource& source);

// All the metadata of a GGUF file, with its tokenizer's.
checkpoints::SettingValues read_gguf_metadata(const std::string& path);

}  // namespace tenon::formats
