#pragma once

#include "runtime/model.h"
#include "tenon/sdk/model.h"

namespace tenon::internal {

std::vector<Fallback> fallbacks_of(const runtime::Model& model, const Options& options);

// Nothing unless they include a product or a convolution, which are where a model's time goes.
std::optional<std::string> slow_path_warning(const std::vector<Fallback>& fallbacks);

}  // namespace tenon::internal
