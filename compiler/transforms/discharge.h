// Rewriting code that uses refs as pure code, which is all that the other transforms handle.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// A function, recorded as a pure region. Its parameters are the function's, with the contents for
// a ref, and then the contents of the refs that it uses from outside. Its results are the
// function's, and then the final contents of the refs that it may write.
struct PureFunction {
  Block block;
  Values captured_refs;
  Values captured_contents;     // As they are when the function is called.
  std::vector<size_t> written;  // The parameter that each of the last results belongs to.

  size_t own_results() const { return block.results.size() - written.size(); }
};

PureFunction record_pure(Builder& builder, const Types& parameters, const Builder::Body& function);

// x with a strided window of it replaced, or added to.
Value with_window(Value x, Value window, const Shape& starts, const Shape& steps,
                  bool adds = false);

// x under another form of its shape, after requiring that each size is the same. An unknown size
// takes any.
Value with_shape(Value x, const Shape& shape, std::string_view what = "the shapes differ");

}  // namespace tenon::compiler
