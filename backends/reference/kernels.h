// The primitives, by family. tenon/plugins/vocabulary.h says what each means.
#pragma once

#include <vector>

#include "backends/reference/view.h"
#include "tenon/plugins/kit.h"

namespace tenon::reference {

using plugins::Kernel;
using plugins::KernelCall;

std::vector<Kernel> elementwise_kernels();
std::vector<Kernel> reduction_kernels();
std::vector<Kernel> layout_kernels();
std::vector<Kernel> indexing_kernels();
std::vector<Kernel> product_kernels();

inline std::vector<Kernel> all_kernels() {
  std::vector<Kernel> all;
  for (const auto family : {elementwise_kernels, reduction_kernels, layout_kernels,
                            indexing_kernels, product_kernels}) {
    for (const Kernel& kernel : family()) all.push_back(kernel);
  }
  return all;
}

}  // namespace tenon::reference
