// Losses and optimisers.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// The targets, of which there is one for each position on every axis but that of the classes.
Value targets_of(const Node& node) {
  require_least_rank(node[0], 2, "the input");
  const Shape shape = joined({{node[0].dim(0)}, axes_of(node[0], 2, node[0].rank())});
  return convert(with_shape(node[1], shape, "the target"), abstract::int64);
}

Value is_ignored(const Node& node, Value target) {
  if (!node.has_attribute("ignore_index"))
    return full(node.builder, target.shape(), 0, abstract::boolean);
  return equal(target, size(node.builder, node.integer("ignore_index")));
}

Value likelihood_loss(const Node& node, Value log_probabilities) {
  const Value target = targets_of(node), ignored = is_ignored(node, target);
  const Value zero = scalar_like(log_probabilities, 0);
  const Value classes = select(ignored, scalar_like(target, 0), target);
  const Value picked = squeeze(gather_elements(log_probabilities, unsqueeze(classes, {1}), 1), {1});
  Value weights = scalar_like(zero, 1);
  if (node.has(2)) {
    weights = gather(widened(with_shape(node[2], {node[0].dim(1)}, "the weights")), {classes}, 0);
  }
  const auto total = [](Value x) { return reshape(reduce_sum(x, range(x.rank())), {}); };

  Value loss = select(ignored, zero, -picked * weights);
  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = total(loss);
  if (reduction == "mean") loss = loss / total(select(ignored, zero, weights));
  return convert(loss, node[0].dtype());
}

Value negative_log_likelihood(const Node& node) { return likelihood_loss(node, widened(node[0])); }

Values cross_entropy(const Node& node) {
  const Value log_probabilities = log_softmax(widened(node[0]), 1);
  // The scores of an ignored target must not reach the derivatives either.
  const Value ignored = unsqueeze(is_ignored(node, targets_of(node)), {1});
  const Value counted = select(ignored, scalar_like(log_probabilities, 0), widened(node[0]));
  return {likelihood_loss(node, log_softmax(counted, 1)),
          convert(log_probabilities, node[0].dtype())};
}

// One tensor's part of an optimiser's step.
struct Update {
  Value rate, step, weights;
  Value gradient;  // With the regularisation.
  Values moments;
};

// The inputs are the rate, the step, all weights, all gradients, and then all of each moment. The
// outputs are all new weights, and then all of each new moment.
template <size_t moments, Values (*rule)(const Node&, const Update&)>
Values optimiser(const Node& node) {
  const size_t given = node.inputs().size(), count = given < 2 ? 0 : (given - 2) / (moments + 2);
  if (given != 2 + count * (moments + 2)) {
    fail("takes 2 inputs and {} more for each tensor, not {}", moments + 2, given);
  }
  Values results(count * (moments + 1));
  for (size_t i = 0; i < count; ++i) {
    const Value weights = node[2 + i];
    Update update{convert(node[0], weights.dtype()), convert(node[1], weights.dtype()), weights,
                  node[2 + count + i] + weights * node.real("norm_coefficient", 0)};
    for (size_t m = 0; m < moments; ++m) update.moments.push_back(node[2 + (2 + m) * count + i]);
    const Values next = rule(node, update);
    for (size_t m = 0; m <= moments; ++m) results[m * count + i] = next[m];
  }
  return results;
}

Values adagrad(const Node& node, const Update& u) {
  const Value rate = u.rate / (1 + u.step * node.real("decay_factor", 0));
  const Value squares = u.moments[0] + u.gradient * u.gradient;
  return {u.weights - rate * u.gradient / (sqrt(squares) + node.real("epsilon", 1e-6F)), squares};
}

Values adam(const Node& node, const Update& u) {
  const double alpha = node.real("alpha", 0.9F), beta = node.real("beta", 0.999F);
  const Value mean = alpha * u.moments[0] + (1 - alpha) * u.gradient;
  const Value squares = beta * u.moments[1] + (1 - beta) * u.gradient * u.gradient;
  const auto warmed = [&](double decay) { return 1 - pow(scalar_like(u.step, decay), u.step); };
  const Value rate = select(less(scalar_like(u.step, 0), u.step),
                            u.rate * sqrt(warmed(beta)) / warmed(alpha), u.rate);
  const Value moved = u.weights - rate * mean / (sqrt(squares) + node.real("epsilon", 1e-6F));
  return {moved * (1 - node.real("norm_coefficient_post", 0)), mean, squares};
}

Values momentum(const Node& node, const Update& u) {
  const double alpha = node.real("alpha");
  const Value beta = select(less(scalar_like(u.step, 0), u.step),
                            scalar_like(u.step, node.real("beta")), scalar_like(u.step, 1));
  const Value velocity = alpha * u.moments[0] + beta * u.gradient;
  const bool ahead = node.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {u.weights - u.rate * (ahead ? u.gradient + alpha * velocity : velocity), velocity};
}

constexpr Operator kTraining[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
    {"ai.onnx.preview.training.Adagrad", optimiser<1, adagrad>},
    {"ai.onnx.preview.training.Adam", optimiser<2, adam>},
    {"ai.onnx.preview.training.Momentum", optimiser<1, momentum>},
};

}  // namespace

Family training_operators() { return kTraining; }

}  // namespace tenon::formats::onnx
