// The geometry of a kernel that slides over the spatial axes of x[batch, channels, ...].
#pragma once

#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

// The sizes after the batch and the channels, of which there must be one or more.
Shape spatial_shape(Value x);

// A vector with an entry for each channel, shaped to broadcast against a tensor of this rank.
Value per_channel(Value vector, int rank);

struct Sliding {
  // Reads strides, dilations, pads and auto_pad.
  Sliding(const Node& node, Shape input_sizes, Shape kernel_sizes);

  size_t axes() const { return input.size(); }
  Dim span(size_t axis) const { return (kernel[axis] - 1) * window.dilations[axis] + 1; }
  Shape output() const;

  // For each axis, the position in the padded input that each element of the kernel reads for each
  // element of the output. They broadcast to [kernel..., output...].
  Values taps(Builder& builder) const;

  Shape input;
  Shape kernel;
  Window window;
};

// Of a convolution, whose kernel_shape, if it has one, must be that of its weights.
Sliding filter_sliding(const Node& node, Value x, Value weights);

}  // namespace tenon::formats::onnx
