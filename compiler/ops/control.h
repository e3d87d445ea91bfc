// Control flow. A body may use any value in scope, refs too, but cannot return a ref. Sizes may
// differ between branches and iterations; dtypes and ranks may not. A loop's body is called again
// whenever a carried type has to widen, so it must build afresh each time.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// `predicate` is a bool scalar. If it is a constant, only the branch taken is built.
Values cond(Value predicate, const std::function<Values()>& then,
            const std::function<Values()>& otherwise);

// Runs `body` while the predicate holds. It maps the carried values to the next predicate followed
// by the next carried values. Returns the last carried values.
Values while_loop(Value predicate, const Values& initial, const Builder::Body& body);

// Runs `body` `length` times. It maps the carried values and one slice along axis 0 of each
// sequence to the next carried values and then to slices, whose shapes are the same in every
// iteration. Returns the last carried values and then those slices, stacked.
Values scan(Builder& builder, const Dim& length, const Values& initial, const Values& sequences,
            bool reverse, const Builder::Body& body);

// Recursive functions: declare one, so that it can be called, and then define it. Symbolic sizes
// in the signature are taken as unknown.
int declare_function(Builder& builder, std::string name, const Types& parameters,
                     const Types& results, std::vector<int> written);
void define_function(Builder& builder, int function, const Builder::Body& body);
Values call(Builder& builder, int function, const Values& arguments);

}  // namespace tenon::compiler
