#include "runtime/host/custom_operation.h"

#include <algorithm>
#include <exception>
#include <mutex>

#include "compiler/ops/refs.h"
#include "runtime/host/backend.h"
#include "runtime/host/offer.h"

namespace tenon::runtime {
namespace {

using compiler::Application;
using compiler::fail;

const TenonOperation& declaration_of(const compiler::Operation& op) {
  return *static_cast<const TenonOperation*>(op.custom);
}

int32_t access_of(const TenonOperation& declared, size_t operand) {
  return declared.effects ? declared.effects[operand] : TENON_READ;
}

effects::EffectSet declared_effects(const compiler::Operation& op, const Node& node) {
  effects::EffectSet all;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (access_of(declaration_of(op), i) == TENON_WRITE) all.insert(effects::write(i));
    if (access_of(declaration_of(op), i) == TENON_ACCUMULATE) all.insert(effects::accum(i));
  }
  return all;
}

// The host's side of a plugin's shape rule.
struct Inference : TenonInference {
  compiler::Builder& builder;
  Offer offer;
  compiler::Types results;
  std::exception_ptr failure;  // Kept until the rule returns, since none may cross the ABI.

  Dim dim(TenonDim given) const {
    return given.symbol < 0 ? given.value : offer.symbols().at(given.symbol);
  }

  template <class Action>
  static void guarded(TenonInference* base, Action action) {
    auto& self = *static_cast<Inference*>(base);
    try {
      action(self);
    } catch (...) {
      if (!self.failure) self.failure = std::current_exception();
    }
  }
};

Dim combined(int32_t how, const Dim& left, const Dim& right) {
  switch (how) {
    case TENON_DIM_ADD:
      return left + right;
    case TENON_DIM_SUBTRACT:
      return left - right;
    case TENON_DIM_MULTIPLY:
      return left * right;
    case TENON_DIM_FLOOR_DIVIDE:
      return floor_div(left, right);
    case TENON_DIM_MIN:
      return min(left, right);
    case TENON_DIM_MAX:
      return max(left, right);

    default:
      fail("its shape rule combines sizes in an unknown way ({})", how);
  }
}

TenonDim combine(TenonInference* base, int32_t how, TenonDim left, TenonDim right) {
  TenonDim result{0, -1};
  Inference::guarded(base, [&](Inference& self) {
    const bool unknown = how == TENON_DIM_UNKNOWN;
    result = self.offer.add_dim(unknown ? Dim::unknown()
                                        : combined(how, self.dim(left), self.dim(right)));
  });
  return result;
}

void require_equal(TenonInference* base, TenonDim left, TenonDim right) {
  Inference::guarded(base, [&](Inference& self) {
    self.builder.require(self.dim(left), compiler::Relation::kEqual, self.dim(right),
                         "the operands do not fit");
  });
}

void add_result(TenonInference* base, DLDataType dtype, int32_t rank, const TenonDim* sizes) {
  Inference::guarded(base, [&](Inference& self) {
    Shape shape;
    for (int32_t axis = 0; axis < rank; ++axis) shape.push_back(self.dim(sizes[axis]));
    self.results.push_back(abstract::Tensor(dtype, shape));
  });
}

compiler::Types infer(const Application& call) {
  const TenonOperation& declared = declaration_of(call.op);
  if (std::ssize(call.operands) != declared.operand_count) {
    fail("takes {} operands, but was given {}", declared.operand_count, call.operands.size());
  }
  Inference inference{{sizeof(TenonInference), nullptr, combine, require_equal, add_result},
                      call.builder};
  std::vector<int32_t> operands;
  Node node;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const bool writes = access_of(declared, i) != TENON_READ;
    const abstract::Tensor& type = writes ? contents(call[i]) : call[i].tensor();
    if (writes && std::ranges::count(call.operands, call[i]) > 1)
      fail("a ref that it writes is passed twice");
    if (std::ranges::any_of(type.shape(), &Dim::is_unknown)) fail("cannot write a ref that grows");
    const compiler::Constant* constant = call[i].constant();
    operands.push_back(inference.offer.add_input(type.dtype(), type.shape(),
                                                 constant ? constant->data.get() : nullptr));
    node.operands.push_back(call[i].id);
  }
  inference.offer.add_node(call.op.name(), call.attributes, operands, {},
                           declared_effects(call.op, node));
  inference.graph = &inference.offer.graph();
  checked(declared.infer, declared.self, static_cast<TenonInference*>(&inference));
  if (inference.failure) std::rethrow_exception(inference.failure);
  return std::move(inference.results);
}

}  // namespace

const compiler::Operation& custom_operation(const TenonOperation& declared) {
  static auto& known = *new std::map<const TenonOperation*, compiler::Operation>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const compiler::Operation operation{
      .word = {declared.name}, .infer = infer, .effects = declared_effects, .custom = &declared};
  return known.emplace(&declared, operation).first->second;
}

}  // namespace tenon::runtime
