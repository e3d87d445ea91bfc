// The reader of each format that holds several tensors. Their errors give the cause, not the file.
#pragma once

#include "formats/tensors/stored_tensor.h"

namespace tenon::formats {

std::vector<NamedTensor> parse_npz(const SharedBytes& file);

bool is_safetensors(std::string_view bytes);
Safetensors parse_safetensors(const SharedBytes& file);

std::vector<NamedTensor> parse_json(std::string_view text, const DTypeChooser& dtype_for);

}  // namespace tenon::formats
