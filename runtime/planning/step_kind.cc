#include "runtime/planning/step_kind.h"

#include "compiler/ops/table.h"
#include "compiler/passes/in_place.h"
#include "runtime/host/packed_call.h"
#include "runtime/planning/lowering.h"

namespace tenon::runtime {

StepKind host_step_kind(const compiler::Node& node) {
  using namespace compiler;
  static constexpr std::pair<const Operation*, StepKind> kKinds[] = {
      {&kReshape, StepKind::kReshape},
      {&kTranspose, StepKind::kTranspose},
      {&kSlice, StepKind::kSlice},
      {&kBroadcast, StepKind::kBroadcast},
      {&kBind, StepKind::kBind},
      {&kNameSize, StepKind::kNameSize},
      {&kCond, StepKind::kCond},
      {&kWhile, StepKind::kWhile},
      {&kScan, StepKind::kScan},
      {&kCall, StepKind::kCall},
      {&kListEmpty, StepKind::kListEmpty},
      {&kListLength, StepKind::kListLength},
      {&kListGet, StepKind::kListGet},
      {&kListInsert, StepKind::kListInsert},
      {&kListErase, StepKind::kListErase},
      {&kListConcat, StepKind::kListConcat},
      {&kRefNew, StepKind::kRefNew},
      {&kRefGet, StepKind::kRefRead},
      {&kRefFreeze, StepKind::kRefRead},
      {&kRefAssign, StepKind::kRefAssign},
      {&kRefAppend, StepKind::kRefAppend},
      {&kRefWindow, StepKind::kRefWindow},
      {&kRefKeep, StepKind::kRefKeep},
      {&kRefSelect, StepKind::kRefSelect},
      {&kRefPages, StepKind::kRefPages},
      {&kRefSetPages, StepKind::kRefSetPages},
      {&kPackedCall, StepKind::kPackedCall},
  };
  for (const auto& [op, kind] : kKinds) {
    if (node.op == op) return kind;
  }
  fail("{} must be transformed away before the program can run", describe(node));
}

}  // namespace tenon::runtime
