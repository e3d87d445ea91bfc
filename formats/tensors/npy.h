// NumPy's format for one array: a magic string, a Python dict that describes the array, its bytes.
#pragma once

#include "formats/tensors/stored_tensor.h"

namespace tenon::formats {

bool is_npy(std::string_view bytes);
ffi::Tensor parse_npy(const SharedBytes& file);

bool numpy_has(ffi::DType dtype);
// Everything that precedes the bytes of a dense tensor whose dtype NumPy has.
std::string npy_header(const ffi::Tensor& tensor);

}  // namespace tenon::formats
