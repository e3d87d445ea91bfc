#pragma once

#include "compiler/ir/program.h"

namespace tenon::runtime {

enum class StepKind {
  kRegion,    // A backend's compiled function.
  kTransfer,  // A copy to another memory, if the value is not there.
  // Views, which copy nothing.
  kReshape,
  kTranspose,
  kSlice,
  kBroadcast,
  // Symbols.
  kBind,
  kNameSize,
  // Control flow.
  kCond,
  kWhile,
  kScan,
  kCall,
  kPackedCall,
  // Lists.
  kListEmpty,
  kListLength,
  kListGet,
  kListInsert,
  kListErase,
  kListConcat,
  // Refs.
  kRefNew,
  kRefRead,
  kRefAssign,
  kRefAppend,
  kRefWindow,
  kRefKeep,
  kRefSelect,
  kRefPages,
  kRefSetPages,
};

// For a node that the host runs, or that is only a view. Throws for any other.
StepKind host_step_kind(const compiler::Node& node);

}  // namespace tenon::runtime
