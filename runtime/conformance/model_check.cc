// A bound on each element's error grows with each layer until it allows anything. So only a region
// with at most one product gets those, and any with a product is held to a bound on the norm.
#include "runtime/conformance/model_check.h"

#include <cmath>
#include <set>

#include "runtime/conformance/region.h"
#include "runtime/host/offer.h"

namespace tenon::conformance {
namespace {

using Nodes = std::vector<const Node*>;

bool is_product(const Node* node) {
  const std::string_view name = node->op->name();
  return name.starts_with("matmul") || name.starts_with("conv_") || name == "conv" ||
         name.ends_with("attention");
}

// One step of a byte, which a last bit decides, is then an error like any other.
bool rounds_to_bytes(const Node* node) {
  const std::string_view name = node->op->name();
  return name == "quantise" || name == "round" || name == "matmul_quantized_int8";
}

std::string name_of(const Node& node) {
  return node.label.empty() ? std::string(node.op->name())
                            : fmt::format("{} \"{}\"", node.op->name(), node.label);
}

// The norm of the difference over that of what is wanted. An element that is not finite must match.
double relative_error(const Reals& got, const Reals& wanted) {
  double difference = 0, norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool is_same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!is_same) difference += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    if (std::isfinite(wanted[i])) norm += wanted[i] * wanted[i];
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

class ModelRegion {
 public:
  ModelRegion(const runtime::RegionCall& call, const Environment& environment,
              std::string precision, Ledger& ledger)
      : call_(call),
        precision_(std::move(precision)),
        dtype_(narrowest_float()),
        oracle_(environment, dtype_, precision_),
        ledger_(ledger),
        queue_(std::make_shared<runtime::Channel>(call.backend)) {}

  void check() {
    try {
      estimate();
    } catch (const compiler::Error&) {
      return;  // The inputs are at fault, which the run itself will report.
    }
    std::optional<std::string> fault = fault_of_first(call_.nodes.size());
    if (!fault) return;
    size_t passing = 0, failing = call_.nodes.size();
    while (failing - passing > 1) {
      const size_t middle = (passing + failing) / 2;
      const std::optional<std::string> earlier = fault_of_first(middle);
      (earlier ? failing : passing) = middle;
      if (earlier) fault = earlier;
    }
    constexpr size_t kMostShown = 6;
    const auto end = call_.nodes.begin() + failing;
    const Nodes last(end - std::min(failing, kMostShown), end);
    const runtime::Offer offer(call_.program, last, [](ValueId) { return false; });
    ledger_.scene = describe(Region{&call_.program, last, offer.inputs()});
    throw Fault(fmt::format("region {} first differs at {}, its node {} of {}: {}",
                            ledger_.regions + 1, name_of(*last.back()), failing, call_.nodes.size(),
                            *fault));
  }

 private:
  DType narrowest_float() const {
    DType narrowest = abstract::float32;
    for (const Node* node : call_.nodes) {
      for (const ValueId id : node->results) {
        const DType dtype = call_.program.tensor(id).dtype();
        if (dtype == abstract::bfloat16) return dtype;
        if (dtype == abstract::float16) narrowest = dtype;
      }
    }
    return narrowest;
  }

  void estimate() {
    const bool is_shallow = std::ranges::count_if(call_.nodes, is_product) <= 1 &&
                            std::ranges::none_of(call_.nodes, rounds_to_bytes);
    const Oracle oracle = is_shallow ? oracle_ : oracle_.without_slack();
    for (const Node* node : call_.nodes) {
      ledger_.enter("in the reference backend");
      for (const ValueId id : node->operands) {
        if (!known_.contains(id)) inputs_[id] = known_[id].value = call_.read(id);
      }
      oracle.run(call_.program, *node, call_.sizes, known_);
    }
    has_element_bounds_ = is_shallow;
  }

  // Errors of successive products add as independent ones do.
  double tolerance(const Nodes& nodes) const {
    const bool quantises = precision_ == "int8" || std::ranges::any_of(nodes, rounds_to_bytes);
    const double each = quantises                                              ? 0x1p-5
                        : precision_ == "bf16" || dtype_ == abstract::bfloat16 ? 0x1p-6
                        : precision_ != "f32" || dtype_ == abstract::float16   ? 0x1p-9
                                                                               : 0x1p-14;
    return each * std::sqrt(std::max<double>(1, std::ranges::count_if(nodes, is_product)));
  }

  Region compile(const Nodes& nodes) const {
    std::set<ValueId> leaving(call_.outputs.begin(), call_.outputs.end());
    for (const Node* later : std::span(call_.nodes).subspan(nodes.size()))
      leaving.insert(later->operands.begin(), later->operands.end());
    runtime::Offer offer(call_.program, nodes, [&](ValueId id) { return leaving.contains(id); });
    Region region{&call_.program, nodes, offer.inputs(), offer.outputs(), offer.symbols()};
    region.strided.resize(region.inputs.size());
    region.written.resize(region.inputs.size());
    // A node that writes has a region to itself.
    for (size_t i = 0; i < nodes[0]->operands.size(); ++i) {
      if (offer.node(0).effects[i] == TENON_READ) continue;
      region.written[std::ranges::find(region.inputs, nodes[0]->operands[i]) -
                     region.inputs.begin()] = true;
    }
    ledger_.enter("while compiling");
    region.threads = call_.backend->services().threads.get();
    region.kernel = call_.backend->compile(offer.graph());
    return region;
  }

  // What is wrong with a region of that many of the nodes.
  std::optional<std::string> fault_of_first(size_t count) {
    const Region region = compile({call_.nodes.begin(), call_.nodes.begin() + count});
    Call call{.sizes = call_.sizes};
    for (const ValueId id : region.inputs)
      call.layouts.push_back(Layout::dense(call.inputs.emplace_back(inputs_.at(id)).shape));
    for (size_t i = 0; has_element_bounds_ && i < region.outputs.size(); ++i)
      call.expected[region.outputs[i]] = known_.at(region.outputs[i]);
    ledger_.enter("while running " + name_of(*region.nodes.back()));
    try {
      const Estimates results = run_checked(region, call, queue_, oracle_);
      ++ledger_.calls;
      if (!has_element_bounds_ || region.outputs.empty() ||
          std::ranges::any_of(region.nodes, is_product))
        compare_norms(results, tolerance(region.nodes));
    } catch (const Fault& fault) {
      return fault.what();
    }
    return std::nullopt;
  }

  void compare_norms(const Estimates& results, double most) const {
    for (const auto& [id, result] : results) {
      const Constant& wanted = known_.at(id).value;
      if (result.value.shape != wanted.shape)
        throw Fault(fmt::format("v{} has the wrong shape", id));
      const double error = relative_error(oracle_.reals(result.value), oracle_.reals(wanted));
      if (error <= most) continue;
      throw Fault(fmt::format("v{} is off by {:.2g} of its norm, where {:.2g} is allowed", id,
                              error, most));
    }
  }

  const runtime::RegionCall& call_;
  const std::string precision_;
  const DType dtype_;
  const Oracle oracle_;
  Ledger& ledger_;
  runtime::Queue queue_;
  std::map<ValueId, Constant> inputs_;  // As they were before any write.
  Estimates known_;
  bool has_element_bounds_ = false;
};

}  // namespace

void check_model(const Options& options, const plugins::Candidate& plugin,
                 const Environment& environment, Ledger& ledger) {
  const auto precision = options.backend_options.find("precision");
  std::set<const Node*> seen;
  std::optional<Fault> fault;
  const auto watch = [&](const runtime::RegionCall& call) {
    ledger.enter("while running the model");
    if (call.backend->name() != plugin.plugin.name || call.nodes[0]->op->custom) return;
    if (!seen.insert(call.nodes[0]).second) return;
    try {
      ModelRegion(call, environment,
                  precision == options.backend_options.end() ? "f32" : precision->second, ledger)
          .check();
    } catch (const Fault& found) {
      fault = found;
      throw;
    }
    ++ledger.regions;
  };
  ledger.enter("while loading the model");
  try {
    options.run_model(plugin.path, fmt::format("{}:{}", plugin.plugin.name, options.device), watch);
  } catch (const std::exception&) {
    // The session has made an error of its own of it.
    if (fault) throw *fault;
    throw;
  }
  ledger.enter("while closing");
}

}  // namespace tenon::conformance
