// A packed function as an operation, which the host calls itself.
#pragma once

#include "compiler/ir/operation.h"
#include "tenon/ffi/function.h"

namespace tenon::runtime {

struct PackedCallee : compiler::ForeignFunction {
  // Each but the last two takes the node's next operand.
  enum class Role { kTensor, kNumber, kWritten, kAccumulated, kResult, kFixed };
  struct Argument {
    Role role;
    ffi::Value fixed = {};
  };
  struct Result {
    compiler::DType dtype;
    size_t rank;
  };

  ffi::Function function;
  std::vector<Argument> arguments;
  // One for each argument that is room for a result, and then those that the function returns.
  std::vector<Result> results;
};

// Its attributes are `callee`, a PackedCallee, and `sizes`: those of all the results, one after
// another, with -1 for one that only the call will tell.
extern const compiler::Operation kPackedCall;

const PackedCallee& packed_callee(const compiler::Attributes& attributes);

}  // namespace tenon::runtime
