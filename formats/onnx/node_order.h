#pragma once

#include "formats/onnx/proto.h"

namespace tenon::formats::onnx {

// Moves each node after those whose outputs it, or a subgraph of it, uses. The standard asks that
// of a file, but tools that edit graphs often append their nodes. Sorted nodes keep their order.
void sort_by_use(std::vector<NodeProto>& nodes);

}  // namespace tenon::formats::onnx
