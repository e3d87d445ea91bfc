// RNN, GRU and LSTM. The inputs of all steps are projected at once, and a scan does the rest.
#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/levels.h"
#include "formats/onnx/operators/named_activations.h"

namespace tenon::formats::onnx {
namespace {

// The functions of every direction. Each takes the next alpha and beta only if it has a use for it.
std::vector<NamedActivation> gate_functions(const Node& node,
                                            const std::vector<std::string>& defaults,
                                            int64_t directions) {
  std::vector<std::string> names = node.texts("activations");
  const bool given = !names.empty();
  for (int64_t i = 0; i < directions && !given; ++i) {
    names.insert(names.end(), defaults.begin(), defaults.end());
  }
  if (names.size() < defaults.size() * directions) {
    fail("activations must have {} entries for each direction", defaults.size());
  }
  const Reals alphas = node.reals("activation_alpha", {}),
              betas = node.reals("activation_beta", {});
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<NamedActivation> functions;
  for (const std::string& name : names) {
    NamedActivation& function = functions.emplace_back(activation_named(name));
    if (function.alpha && alpha != alphas.end()) function.alpha = *alpha++;
    if (function.beta && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

// Then W and R hold 8-bit levels, and are transposed.
bool is_quantised(const Node& node) { return node.op_type() == "DynamicQuantizeLSTM"; }

Dim hidden_size(const Node& node) { return node[2].dim(is_quantised(node) ? 1 : 2); }

// One direction of a layer.
struct Cell {
  // The part of an input, such as the weights, that belongs to this direction.
  Value own(size_t input) const { return pick(widened(node[input]), 0, direction); }
  Value gates(Value all, int64_t first, int64_t count = 1, int64_t axis = -1) const {
    return slice_axis(all, axis, first * width, count * width);
  }
  // x times the weights of some gates, from W (input 1) or R (input 2).
  Value product(Value x, size_t input, int64_t first, int64_t count) const {
    if (!is_quantised(node))
      return matmul(x, transpose(gates(own(input), first, count, 0), {1, 0}));
    // Only an LSTM is quantised, and it takes all of its gates at once.
    const size_t scale = input == 1 ? 8 : 10;
    return dynamic_product(x, {.levels = own(input), .scale = own(scale), .zero = own(scale + 1)});
  }
  Value recurrence(Value state, int64_t first, int64_t count) const {
    return product(state, 2, first, count);
  }
  Value apply(size_t function, Value x) const { return functions[function](x); }
  Value activate(size_t function, Value x) const {
    const bool clips = node.has_attribute("clip");
    return apply(function, clips ? clamp(x, -node.real("clip"), node.real("clip")) : x);
  }

  const Node& node;
  int64_t direction;
  Dim width;
  std::span<const NamedActivation> functions;
};

struct Layer {
  int64_t gates;
  size_t states;
  std::vector<std::string> functions;
  // The next states, from the projected input with its biases, and the last ones.
  Values (*step)(const Cell& cell, Value input, const Values& states);
};

Values rnn_step(const Cell& cell, Value input, const Values& states) {
  return {cell.activate(0, input + cell.recurrence(states[0], 0, 1))};
}

Values gru_step(const Cell& cell, Value input, const Values& states) {
  const Value hidden = states[0];
  const Value both = cell.activate(0, cell.gates(input, 0, 2) + cell.recurrence(hidden, 0, 2));
  const Value update = cell.gates(both, 0), reset = cell.gates(both, 1);
  Value recalled;
  if (cell.node.integer("linear_before_reset", 0)) {
    recalled = cell.recurrence(hidden, 2, 1);
    if (cell.node.has(3)) recalled = recalled + cell.gates(cell.own(3), 5);
    recalled = recalled * reset;
  } else {
    recalled = cell.recurrence(reset * hidden, 2, 1);
  }
  const Value candidate = cell.activate(1, cell.gates(input, 2) + recalled);
  return {(1 - update) * candidate + update * hidden};
}

Values lstm_step(const Cell& cell, Value input, const Values& states) {
  const Value sums = input + cell.recurrence(states[0], 0, 4);
  const auto gate = [&](int64_t i, Value memory) {
    const Value sum = cell.gates(sums, i);
    return cell.activate(0, cell.node.has(7) ? sum + cell.gates(cell.own(7), i) * memory : sum);
  };
  const Value admit = gate(0, states[1]);
  const Value retain = cell.node.integer("input_forget", 0) ? 1 - admit : gate(2, states[1]);
  const Value memory = retain * states[1] + admit * cell.activate(1, cell.gates(sums, 3));
  return {gate(1, memory) * cell.apply(2, memory), memory};
}

Value projected_input(const Cell& cell, const Layer& layer, Value x) {
  const Value product = cell.product(x, 1, 0, layer.gates);
  if (!cell.node.has(3)) return product;
  // With linear_before_reset, a GRU's last bias belongs inside the step.
  const int64_t added = layer.gates - (cell.node.integer("linear_before_reset", 0) ? 1 : 0);
  const Value second = pad(cell.gates(cell.own(3), layer.gates, added), scalar_like(x, 0), {0},
                           {(layer.gates - added) * cell.width});
  return product + (cell.gates(cell.own(3), 0, layer.gates) + second);
}

// sequence_lens, as a column.
Value lengths_of(const Node& node, const Dim& batch) {
  return unsqueeze(convert(with_shape(node[4], {batch}, "sequence_lens"), abstract::int64), {1});
}

void require_weights_fit(const Node& node, const Layer& layer, int64_t directions) {
  const Dim width = hidden_size(node), rows = layer.gates * width;
  if (node.has_attribute("hidden_size")) {
    node.builder.require(node.integer("hidden_size"), Relation::kEqual, width,
                         "hidden_size does not fit R");
  }
  const auto matrices = [&](const Dim& columns) {
    return is_quantised(node) ? Shape{directions, columns, rows} : Shape{directions, rows, columns};
  };
  with_shape(node[1], matrices(node[0].dim(2)), "W");
  with_shape(node[2], matrices(width), "R");
  if (node.has(3)) with_shape(node[3], {directions, 2 * rows}, "B");
  if (node.has(7)) with_shape(node[7], {directions, 3 * width}, "P");
}

// The last states, and then the output of every step. Beyond a sequence's length, its states stand
// still and its output is zero.
Values run_direction(const Cell& cell, const Layer& layer, Value x, const Values& initial,
                     bool reverse) {
  const Node& node = cell.node;
  Value is_within;
  if (node.has(4)) {
    is_within = less(positions(node.builder, x.dim(0), 0, 3), lengths_of(node, x.dim(1)));
    x = select(is_within, x, scalar_like(x, 0));  // Or padding would reach the derivatives.
  }
  Values sequences{projected_input(cell, layer, x)};
  if (is_within) sequences.push_back(is_within);
  return scan(node.builder, x.dim(0), initial, sequences, reverse, [&](const Values& parameters) {
    Values next = layer.step(cell, parameters[layer.states], parameters);
    next.push_back(next[0]);
    for (size_t i = 0; i <= layer.states && node.has(4); ++i) {
      const Value idle = i < layer.states ? parameters[i] : scalar_like(x, 0);
      next[i] = select(parameters.back(), next[i], idle);
    }
    return next;
  });
}

Values recurrent_layer(const Node& node, const Layer& layer) {
  for (const int input : {0, 1, 2}) require_rank(node[input], 3, "each of X, W and R");
  const std::string_view way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  require_weights_fit(node, layer, directions);
  const bool batch_first = node.integer("layout", 0);
  const auto swapped = [&](Value x) { return batch_first ? transpose(x, {1, 0, 2}) : x; };
  const Value x = swapped(widened(node[0]));
  const Dim width = hidden_size(node);
  const std::vector<NamedActivation> functions = gate_functions(node, layer.functions, directions);

  std::vector<Values> parts(layer.states + 1);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Cell cell{node, direction, width,
                    std::span(functions).subspan(direction * layer.functions.size())};
    Values initial(layer.states, full(node.builder, {x.dim(1), width}, 0, x.dtype()));
    for (size_t i = 0; i < layer.states; ++i) {
      if (!node.has(5 + i)) continue;
      const Value given = swapped(widened(node[5 + i]));
      initial[i] =
          pick(with_shape(given, {directions, x.dim(1), width}, "an initial state"), 0, direction);
    }
    Values results = run_direction(cell, layer, x, initial, direction || way == "reverse");
    // The standard is silent on an empty sequence. ONNX Runtime gives it zeros for its last states.
    for (size_t i = 0; i < layer.states && node.has(4); ++i) {
      const Value has_steps = less(size(node.builder, 0), lengths_of(node, x.dim(1)));
      results[i] = select(has_steps, results[i], scalar_like(x, 0));
    }
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(unsqueeze(results[i], {-3}));
  }
  const auto joined_part = [&](size_t i) { return convert(concat(parts[i], -3), node[0].dtype()); };
  const Value steps = joined_part(layer.states);
  Values outputs{batch_first ? move_axis(steps, 2, 0) : steps};
  for (size_t i = 0; i < layer.states; ++i) outputs.push_back(swapped(joined_part(i)));
  return outputs;
}

Values rnn(const Node& node) { return recurrent_layer(node, {1, 1, {"Tanh"}, rnn_step}); }

Values gru(const Node& node) {
  return recurrent_layer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
}

Values lstm(const Node& node) {
  return recurrent_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

constexpr Operator kRecurrent[] = {
    {"GRU", gru},
    {"LSTM", lstm},
    {"RNN", rnn},
    {"com.microsoft.DynamicQuantizeLSTM", lstm},
};

}  // namespace

Family recurrent_operators() { return kRecurrent; }

}  // namespace tenon::formats::onnx
