// From a higher-order program to the first-order IR.
//
// An abstract interpreter runs `main` on what is known of its inputs. Tuples, closures, keyword
// arguments and literals exist only while it runs. Tensor operations go to a Builder, whose rules
// give their types, so inference and specialisation are one walk.
#pragma once

#include <functional>

#include "compiler/infer/syntax.h"
#include "compiler/ir/builder.h"

namespace tenon::compiler {

// A tensor in a file of weights.
struct WeightRequest {
  std::string file;
  std::string key;
  std::optional<DType> dtype;  // Without one, it has that of the file.
  std::string digest;          // Unless it is empty, the file must carry it.
};

struct Module {
  Source source;
  Expression definitions;  // A block of functions and assignments.
  std::function<Constant(const WeightRequest&)> load_weight;
};

// Throws an Error that lists every independent fault, each with its line and its call chain.
Program specialise(const Module& module, const Environment& environment);

// Whether the name means something before a program defines it.
bool is_builtin(std::string_view name);

}  // namespace tenon::compiler
