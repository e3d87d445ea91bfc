// The types of values that pass between regions.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// The type with each size replaced by what `change` gives, and without known elements.
Type map_sizes(const Type& type, const std::function<Dim(const Dim&)>& change);

// The type as the builder's current block sees it: sizes that are out of scope are unknown.
Type visible_type(const Builder& builder, const Type& type);

// The join of two types. Throws, with `what`, if they differ in more than their sizes.
Type merge_types(const Type& a, const Type& b, std::string_view what);

}  // namespace tenon::compiler
