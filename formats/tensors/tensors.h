// Files of tensors: .npy, .npz, safetensors and JSON. Every failure is an ffi::Error that names the
// file and the cause.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/tensor.h"

namespace tenon::formats {

struct NamedTensor {
  // Empty where the file gives none: a .npy file, a bare JSON list, or the arrays that
  // `numpy.savez(path, a, b)` numbers by itself.
  std::string name;
  ffi::Tensor tensor;
};

// Gives the dtype for a JSON tensor, from its name or its position in the file. Without an answer
// it is the first of bool, int64, uint64 and float64 that suits its values.
using DTypeChooser =
    std::function<std::optional<ffi::DType>(std::string_view name, size_t position)>;

// Reads every tensor of a file, in the file's order, and tells the format by the contents. Tensors
// are dense and little-endian, with at most 64 axes. They may lie in the mapped file, so copy one
// before writing to it.
//
// JSON is `{"name": nested lists}` or one nested list, with NaN and Infinity as Python writes them.
std::vector<NamedTensor> read_tensors(const std::string& path, const DTypeChooser& dtype_for = {});

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  std::vector<NamedTensor> tensors;
  Metadata metadata;
  std::string_view mapping = {};  // Where those tensors lie that did not have to be copied.
};

Safetensors read_safetensors(const std::string& path);

// The writers take any strides, and replace `path` atomically: after a failure it is as it was.

// A dtype that NumPy lacks is widened to float32.
void write_npz(const std::string& path, std::span<const NamedTensor> tensors);

// Integers narrower than a byte are widened to one, which `convert` reverses.
void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors,
                       const Metadata& metadata = {});

}  // namespace tenon::formats
