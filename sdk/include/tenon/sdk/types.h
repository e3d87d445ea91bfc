// The types that the SDK shares with the libraries beneath it.
#pragma once

#include "tenon/abstract/dim.h"
#include "tenon/ffi/containers.h"
#include "tenon/ffi/tensor.h"

namespace tenon {

// The one exception that the SDK throws, whichever layer failed. Its kind() is "ModelError" for a
// program that cannot be read, compiled or run on these sizes, "StateError" for a checkpoint or a
// saved state that does not fit, "TraceError" for what cannot be traced, and otherwise one of
// Python's names, such as "TypeError" or "OSError".
using ffi::Error;

using ffi::Tensor;

// A Tensor, a sequence (an ffi::Array), or none for an optional that is absent.
using ffi::Value;

// A size: a constant, or an expression over symbols such as `past + 1`.
using abstract::Dim;
using abstract::Shape;

using ffi::bfloat16;
using ffi::boolean;
using ffi::DType;
using ffi::float16;
using ffi::float32;
using ffi::float64;
using ffi::int16;
using ffi::int32;
using ffi::int64;
using ffi::int8;
using ffi::uint16;
using ffi::uint32;
using ffi::uint64;
using ffi::uint8;

namespace internal {
struct Access;  // The SDK's own way into its handles.
struct CheckpointImpl;
struct ModelImpl;
struct RefImpl;
struct SessionImpl;
}  // namespace internal

}  // namespace tenon
