// Changing a tensor's dtype. For a dense copy of a strided tensor, see ffi::Tensor::copy_of.
#pragma once

#include <string_view>

#include "tenon/ffi/tensor.h"

namespace tenon::formats {

// What a user's tensor may become without being asked: itself, float32 from float64, or another
// integer type that holds all its values. Otherwise throws ffi::Error with both types and
// `subject`, such as `input "ids"`.
ffi::Tensor convert(const ffi::Tensor& tensor, ffi::DType wanted, std::string_view subject);

// A dense copy in any real dtype. Floating types round. Throws for a value that overflows, or that
// an integer type cannot hold exactly.
ffi::Tensor cast(const ffi::Tensor& tensor, ffi::DType wanted, std::string_view subject);

// The tensor itself if it is dense, and otherwise a dense copy. Throws unless it is on the host.
ffi::Tensor dense(const ffi::Tensor& tensor);

}  // namespace tenon::formats
