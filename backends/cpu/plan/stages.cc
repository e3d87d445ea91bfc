#include "backends/cpu/plan/stages.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

using Op = Stage::Op;

struct NamedStage {
  std::string_view op;
  Op stage;
  bool commutes = false;
};

constexpr NamedStage kUnaryStages[] = {
    {"round", Op::kRound}, {"gelu", Op::kGelu},       {"gelu_tanh", Op::kGeluTanh},
    {"silu", Op::kSilu},   {"sigmoid", Op::kSigmoid},
};
constexpr NamedStage kBinaryStages[] = {
    {.op = "add", .stage = Op::kAdd, .commutes = true},
    {.op = "mul", .stage = Op::kMul, .commutes = true},
    {.op = "max", .stage = Op::kMax, .commutes = true},
    {.op = "min", .stage = Op::kMin, .commutes = true},
    {.op = "sub", .stage = Op::kSub},
    {.op = "div", .stage = Op::kDiv},
};

const NamedStage* find_stage(std::span<const NamedStage> stages, std::string_view op) {
  const auto found = std::ranges::find(stages, op, &NamedStage::op);
  return found == stages.end() ? nullptr : &*found;
}

// Follows the product's result from each node to its only user, for as long as there is a stage.
class StageFinder {
 public:
  StageFinder(Lowering& lowering, const Node& product, std::vector<int> nodes,
              const AsMatrix& as_matrix)
      : lowering_(lowering),
        graph_(lowering.graph),
        as_matrix_(as_matrix),
        found_{.last = &product, .rest = std::move(nodes)} {}

  Staging run() && {
    while (found_.stages.size() < Epilogue::kMaxStages) {
      const Node* const next = only_user(*found_.last);
      if (!(next ? take(*next) : take_gate() || take_leak())) break;
    }
    return std::move(found_);
  }

 private:
  const Node* only_user(const Node& node) const {
    return lowering_.is_stored(node) ? nullptr : graph_.only_consumer(node.results[0]);
  }

  void consume(const Node& node) { std::erase(found_.rest, graph_.index_of(node)); }

  bool advance(const Node& node, std::optional<PlannedStage> stage) {
    if (stage) found_.stages.push_back(std::move(*stage));
    consume(node);
    found_.last = &node;
    return true;
  }

  bool take(const Node& node) {
    if (!may_end_at(node)) return false;
    if (node.op == "convert") {
      return take_conversion(node, graph_.index_of(node) == found_.rest.back());
    }
    const DType dtype = graph_.result(*found_.last).dtype;
    const bool adds_integers = dtype == ffi::int32 && node.op == "add";
    if (computed_dtype(dtype) != ffi::float32 && !adds_integers) return false;
    if (node.op == "relu") {
      const View floor = *as_matrix_(zero(lowering_.plan, ffi::float32));
      return advance(node, PlannedStage{{.op = Op::kMax}, floor});
    }
    if (const NamedStage* const unary = find_stage(kUnaryStages, node.op)) {
      return advance(node, PlannedStage{{.op = unary->stage}});
    }
    const NamedStage* const binary = find_stage(kBinaryStages, node.op);
    if (!binary || node.operands[0] == node.operands[1]) return false;
    const bool is_first = node.operands[0] == found_.last->results[0];
    if (!is_first && !binary->commutes) return false;
    const std::optional<PlannedStage> stage =
        with_operand(adds_integers ? Op::kAddIntegers : binary->stage, node.operands[is_first]);
    return stage && advance(node, stage);
  }

  bool is_left(const Node* node) const {
    return node && std::ranges::count(found_.rest, graph_.index_of(*node)) > 0;
  }

  // The users of the last result, if it is a float32 that exactly `count` nodes of the group use.
  std::vector<const Node*> users(size_t count) const {
    const plugins::Value& x = graph_.result(*found_.last);
    if (lowering_.is_stored(*found_.last) || x.consumers.size() != count) return {};
    if (computed_dtype(x.dtype) != ffi::float32) return {};
    std::vector<const Node*> nodes;
    for (const int index : x.consumers) nodes.push_back(&graph_.nodes[index]);
    return nodes;
  }

  // Only the root's result is stored, and a chain could not begin at any other that is.
  bool may_end_at(const Node& node) const {
    return !lowering_.is_stored(node) || graph_.index_of(node) == found_.rest.back();
  }

  // x * min(max(x * scale + zero, low), high), with or without the scale and the zero.
  bool take_gate() {
    const std::vector<const Node*> both = users(2);
    if (both.empty() || both[1]->op != "mul" || !may_end_at(*both[1])) return false;
    Stage gate{.op = Op::kGate};
    std::vector<const Node*> taken;
    const Node* next = both[0];
    const auto take_scalar = [&](std::string_view op, float& number) {
      if (!is_left(next) || next->op != op) return false;
      const std::optional<float> operand = scalar_operand(next);
      if (!operand || std::isnan(*operand)) return false;
      number = *operand;
      taken.push_back(next);
      next = only_user(*next);
      return true;
    };
    take_scalar("mul", gate.scale);
    take_scalar("add", gate.zero);
    if (!take_scalar("max", gate.low) || !take_scalar("min", gate.high) || next != both[1]) {
      return false;
    }
    for (const Node* const node : taken) consume(*node);
    return advance(*next, PlannedStage{gate});
  }

  // select(x < 0, x * slope, x).
  bool take_leak() {
    const std::vector<const Node*> all = users(3);
    if (all.empty() || all[2]->op != "select" || !may_end_at(*all[2])) return false;
    const int x = found_.last->results[0];
    const std::vector<int>& chosen = all[2]->operands;
    const Node *const test = private_maker(chosen[0], "less"), *const scaled =
                                                                   private_maker(chosen[1], "mul");
    if (!test || !scaled || chosen[2] != x || test->operands[0] != x || scalar_operand(test) != 0) {
      return false;
    }
    if (std::ranges::count(scaled->operands, x) != 1) return false;
    const std::optional<PlannedStage> stage =
        with_operand(Op::kLeak, scaled->operands[scaled->operands[0] == x]);
    if (!stage) return false;
    consume(*test);
    consume(*scaled);
    return advance(*all[2], stage);
  }

  bool take_conversion(const Node& node, bool is_root) {
    const DType from = graph_.operand(node, 0).dtype, to = graph_.result(node).dtype;
    if (from == ffi::int32) {
      return to == ffi::float32 && advance(node, PlannedStage{{.op = Op::kToFloat}});
    }
    if (computed_dtype(from) != ffi::float32) return false;
    if (to == ffi::float32) return advance(node, std::nullopt);
    const bool is_byte = to == ffi::uint8 || to == ffi::int8;
    // The store does this one.
    if (is_root) return (is_byte || is_narrow_float(to)) && advance(node, std::nullopt);

    const Node* const back = only_user(node);
    if (!is_byte || !back || back->op != "convert" || graph_.result(*back).dtype != ffi::float32 ||
        lowering_.is_stored(*back))
      return false;
    const float low = to == ffi::int8 ? -128 : 0;
    consume(node);
    return advance(*back, PlannedStage{{.op = Op::kSaturate, .low = low, .high = low + 255}});
  }

  std::optional<PlannedStage> with_operand(Op op, int value) {
    if (!lowering_.is_defined(value)) return op == Op::kAdd ? dequantised(value) : std::nullopt;
    const View& stored = lowering_.view(value);
    if (op == Op::kMax || op == Op::kMin) {
      if (std::isnan(constant_scalar(lowering_.plan, stored).value_or(NAN))) return std::nullopt;
    }
    const View matrix = *as_matrix_(stored);
    if (matrix.strides[0] == 0 || matrix.shape[0] == 1) {
      const std::optional<View> row = as_matrix_(lowering_.computed(stored));
      if (!row || (!row->has_unit_stride(1) && row->strides[1] != 0)) return std::nullopt;
      return PlannedStage{{.op = op}, sliced(*row, 0, 0, 1)};
    }
    if (!matrix.has_unit_stride(1)) return std::nullopt;
    if (op == Op::kMul && matrix.dtype == ffi::float32) {
      return PlannedStage{{.op = Op::kMulMatrix}, matrix};
    }
    if (op != Op::kAdd || matrix.dtype == ffi::float16) return std::nullopt;
    return PlannedStage{{.op = Op::kAddMatrix, .element = *element_of(matrix.dtype)}, matrix};
  }

  // The node of this group that makes a value for one user alone, if it has that operation.
  const Node* private_maker(int value, std::string_view op) const {
    if (lowering_.is_defined(value)) return nullptr;
    const Node& maker = graph_.nodes[graph_.values[value].producer];
    return maker.op == op && only_user(maker) ? &maker : nullptr;
  }

  std::optional<float> scalar_operand(const Node* node) const {
    if (!node || !lowering_.is_defined(node->operands[1])) return std::nullopt;
    return constant_scalar(lowering_.plan, lowering_.operand(*node, 1));
  }

  // (convert(levels) - zero) * scale, as the residual of a quantised network is.
  std::optional<PlannedStage> dequantised(int value) {
    const Node* const scaled = private_maker(value, "mul");
    const std::optional<float> scale = scalar_operand(scaled);
    if (!scale) return std::nullopt;
    const Node* const centred = private_maker(scaled->operands[0], "sub");
    const std::optional<float> origin = centred ? scalar_operand(centred) : 0;
    const Node* const widened = private_maker((centred ? centred : scaled)->operands[0], "convert");
    if (!origin || !widened || !lowering_.is_defined(widened->operands[0])) return std::nullopt;
    const View levels = *as_matrix_(lowering_.operand(*widened, 0));
    if (levels.dtype != ffi::uint8 || !levels.has_unit_stride(1)) return std::nullopt;
    for (const Node* const node : {scaled, centred, widened}) {
      if (node) consume(*node);
    }
    return PlannedStage{
        {.op = Op::kAddMatrix, .element = Element::kUint8, .zero = *origin, .scale = *scale},
        levels};
  }

  Lowering& lowering_;
  const Graph& graph_;
  const AsMatrix& as_matrix_;
  Staging found_;
};

}  // namespace

Staging find_stages(Lowering& lowering, const Node& product, std::vector<int> nodes,
                    const AsMatrix& as_matrix) {
  return StageFinder(lowering, product, std::move(nodes), as_matrix).run();
}

}  // namespace tenon::cpu
