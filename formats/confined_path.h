#pragma once

#include <string>

namespace tenon::formats {

// The weight file that a model names. A model may come from anyone, so this throws unless the file
// is in the model's folder. It may be a link to one beside the model's real file, or to a blob of
// the same repository in a Hugging Face cache.
std::string confined_path(const std::string& model_path, const std::string& location);

}  // namespace tenon::formats
