#include "runtime/conformance/trial.h"

#include <cstring>
#include <set>
#include <thread>

#include "compiler/ops/table.h"
#include "compiler/passes/rewriter.h"
#include "runtime/conformance/region.h"
#include "runtime/host/offer.h"

namespace tenon::conformance {
namespace {

// The program with its constants at odd addresses, spoilt when this ends, since a backend may count
// neither on their alignment nor on their life.
struct LentConstants {
  explicit LentConstants(Program original) : program(std::move(original)) {
    for (ValueInfo& value : program.values) {
      if (!value.constant) continue;
      const auto& copy = copies.emplace_back(
          std::make_shared<std::vector<char>>(value.constant->bytes().size() + 1));
      std::ranges::copy(value.constant->bytes(), copy->data() + 1);
      value.constant->data = {copy, copy->data() + 1};
    }
  }
  ~LentConstants() {
    for (const auto& copy : copies) explicit_bzero(copy->data(), copy->size());
  }

  Program program;
  std::vector<std::shared_ptr<std::vector<char>>> copies;
};

class Trial {
 public:
  Trial(const Subject& subject, Draft& draft, Program program)
      : subject_(subject),
        ledger_(subject.ledger),
        draft_(draft),
        program_(std::move(program)),
        inputs_(program_.main.parameters),
        oracle_(subject.environment, draft.dtype, subject.precision) {}

  void run() {
    do claim();
    while (decompose_declined());
    if (std::ranges::none_of(claims_, [](const auto& claim) { return claim.second.group >= 0; }))
      return;
    for (int call = 0; call < draft_.call_count(); ++call) {
      if (meets_requirements(program_, draft_.calls[call])) live_[call] = {};
    }
    for (std::vector<const Node*> rest = nodes_; !rest.empty() && !live_.empty();)
      try_region(take_region(rest));
  }

  bool joins_ends() {
    do claim();
    while (decompose_declined());
    // A transpose of weights may come before the layer.
    const auto first = std::ranges::find_if(nodes_, [&](const Node* node) {
      return std::ranges::any_of(node->operands,
                                 [&](ValueId id) { return !program_.values[id].constant; });
    });
    return first != nodes_.end() && claims_[*first].group >= 0 &&
           claims_[*first].group == claims_[nodes_.back()].group;
  }

 private:
  bool leaves(ValueId id, const std::vector<const Node*>& inside) const {
    return std::ranges::count(program_.main.results, id) ||
           std::ranges::any_of(nodes_, [&](const Node* node) {
             return std::ranges::count(node->operands, id) && !std::ranges::count(inside, node);
           });
  }

  void claim() {
    nodes_.clear();
    claims_.clear();
    for (const Node& node : program_.main.nodes) {
      if (node.op->form != Form::kHost) nodes_.push_back(&node);
    }
    if (nodes_.empty()) return;
    const LentConstants lent(program_);
    runtime::Offer offer(lent.program, nodes_, [&](ValueId id) { return leaves(id, nodes_); });
    // Now and then another backend has a node, which cuts a group in two.
    if (nodes_.size() > 2 && draft_.number % 4 == 2 && !draft_.is_sketch)
      offer.node(draft_.bits() % nodes_.size()).available = 0;
    ledger_.culprit = ledger_.family;
    ledger_.scene = draft_.is_sketch ? "" : describe(Region{&program_, nodes_, offer.inputs()});
    ledger_.enter("while claiming");
    const std::vector<TenonClaim> claims = subject_.backend.claim(offer.graph());
    for (size_t i = 0; i < claims.size(); ++i) {
      if (claims[i].group >= 0 && !offer.node(i).available)
        throw Fault(fmt::format("claims a {} that is not available", nodes_[i]->op->name()));
      claims_[nodes_[i]] = claims[i];
    }
  }

  bool decompose_declined() {
    const auto declined = [&](const Node* node) {
      return node->op->decompose && claims_[node].group < 0;
    };
    if (std::ranges::none_of(nodes_, declined)) return false;
    Program parts =
        rewrite(program_, subject_.environment, [&](Rewriter& rewriter, const Node& node) {
          return declined(&node) ? std::optional(rewriter.decompose(node)) : std::nullopt;
        });
    // Only the host can run a loop, so such a composite stays whole, for the oracle.
    if (std::ranges::any_of(parts.main.nodes, [](const Node& node) { return node.is(kWhile); }))
      return false;
    program_ = std::move(parts);
    return true;
  }

  // The first node, and those of its group that need nothing else to run first. The host also cuts
  // a group wherever something outside needs one of its values, so some cases are cut at random.
  std::vector<const Node*> take_region(std::vector<const Node*>& rest) {
    const int group = claims_[rest[0]].group;
    std::vector<const Node*> taken, later;
    std::set<ValueId> missing;
    const size_t most = draft_.number % 5 == 4 ? 1 + draft_.bits() % rest.size() : rest.size();
    for (const Node* node : rest) {
      const bool ready =
          std::ranges::none_of(node->operands, [&](ValueId id) { return missing.contains(id); });
      const bool joins = ready && claims_[node].group == group && taken.size() < most;
      (joins ? taken : later).push_back(node);
      if (!joins) missing.insert(node->results.begin(), node->results.end());
    }
    rest = std::move(later);
    return taken;
  }

  size_t family_of(const Node& node) const {
    return std::ranges::find(subject_.families, node.op->name(), &Family::name) -
           subject_.families.begin();
  }

  void try_region(const std::vector<const Node*>& nodes) {
    Region region{&program_, nodes};
    // An operation that has failed on its own would only fail again.
    const bool tried =
        claims_[nodes[0]].group >= 0 && std::ranges::none_of(nodes, [&](const Node* node) {
          return ledger_.failed[family_of(*node)];
        });
    prepare(region, tried);
    std::vector<Call> calls;
    for (auto at = live_.begin(); at != live_.end();) {
      const bool goes_on =
          calls.emplace_back(plan_call(region, at->first, at->second)).due_error.empty();
      at = goes_on ? std::next(at) : live_.erase(at);
    }
    if (!tried) return;
    for (Call& call : calls) try_call(region, call);
    if (draft_.number % 4 == 3) try_two_threads(region, calls);
    ledger_.enter("while releasing a region");
    ++ledger_.regions;
    const auto dtypes = abstract::all_dtypes();
    const bool whole = nodes.size() > 1 || family_of(*nodes[0]) == ledger_.family;
    const bool decomposed = plugins::find_word(subject_.families[ledger_.family].name) &&
                            nodes[0]->op->name() != subject_.families[ledger_.family].name;
    if (whole && !decomposed)
      ledger_.passed_dtypes[ledger_.family] |=
          uint64_t{1} << (std::ranges::find(dtypes, draft_.dtype) - dtypes.begin());
  }

  void prepare(Region& region, bool compiles) {
    const LentConstants lent(program_);
    runtime::Offer offer(lent.program, region.nodes,
                         [&](ValueId id) { return leaves(id, region.nodes); });
    region = {&program_, region.nodes, offer.inputs(), offer.outputs(), offer.symbols()};
    for (const ValueId id : region.inputs) {
      bool strided = compiles && !program_.values[id].constant, written = false;
      for (size_t n = 0; n < region.nodes.size(); ++n) {
        const Node& node = *region.nodes[n];
        const uint32_t allowed = claims_[&node].strided_operands |
                                 (region.nodes.size() == 1 && (node.is(kCopy) || node.is(kStore)));
        for (size_t i = 0; i < node.operands.size(); ++i) {
          if (node.operands[i] != id) continue;
          strided &= i < 32 && (allowed >> i & 1);
          written |= offer.node(n).effects[i] != TENON_READ;
        }
      }
      region.strided.push_back(strided);
      region.written.push_back(written);
    }
    if (!compiles) return;
    ledger_.culprit = region.nodes.size() == 1 ? family_of(*region.nodes[0]) : ledger_.family;
    ledger_.scene = describe(region);
    ledger_.enter("while compiling");
    region.threads = subject_.backend.services().threads.get();
    region.kernel = subject_.backend.compile(offer.graph());
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      if (region.kernel.absorbed[i] && !program_.values[region.inputs[i]].constant) {
        throw Fault(fmt::format("marks v{} as absorbed, but it is no constant", region.inputs[i]));
      }
    }
  }

  // The region starts from the oracle's values, so that its error is its own.
  Call plan_call(const Region& region, int number, std::map<ValueId, Constant>& values) {
    Call call{.sizes = draft_.calls[number], .fenced = number == draft_.call_count() - 1};
    Estimates known;
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      const ValueId id = region.inputs[i];
      if (!values.contains(id)) {
        const auto position =
            std::ranges::find(program_.main.parameters, id) - program_.main.parameters.begin();
        values[id] = program_.values[id].constant ? *program_.values[id].constant
                                                  : draft_.data(inputs_.at(position), number);
      }
      const Constant& value = values[id];
      const bool scrambles = region.strided[i] && number > 0;
      const Layout& layout = call.layouts.emplace_back(
          scrambles ? Layout::scrambled(value.shape, draft_, !region.written[i])
                    : Layout::dense(value.shape));
      known[id].value = call.inputs.emplace_back(
          scrambles ? layout.collect(layout.spread(value), value.dtype) : value);
    }
    if (region.nodes[0]->op->custom) return call;
    try {
      for (const Node* node : region.nodes) oracle_.run(program_, *node, call.sizes, known);
    } catch (const compiler::Error& error) {
      call.due_error = error.what();
      return call;
    }
    for (const ValueId id : region.outputs) values[id] = (call.expected[id] = known.at(id)).value;
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      if (region.written[i]) call.expected[region.inputs[i]] = known.at(region.inputs[i]);
    }
    return call;
  }

  void try_call(const Region& region, const Call& call) {
    ledger_.scene = describe(region) + describe(region, call, oracle_);
    const bool fenced = call.fenced && !subject_.backend.memory();
    ledger_.enter(fenced ? "while running on tensors that end at an unreadable page"
                         : "while running");
    run_checked(region, call, subject_.queues[0], oracle_);
    ++ledger_.calls;
  }

  void try_two_threads(const Region& region, const std::vector<Call>& calls) {
    ledger_.scene = describe(region);
    ledger_.enter("while running on two threads at once");
    std::string faults[2];
    const auto work = [&](size_t side) {
      try {
        for (size_t i = 0; i < calls.size(); ++i)
          run_checked(region, calls[(i + side) % calls.size()], subject_.queues[side], oracle_);
      } catch (const std::exception& fault) {
        faults[side] = fault.what();
      }
    };
    std::thread other(work, 1);
    work(0);
    other.join();
    for (const std::string& fault : faults) {
      if (!fault.empty()) throw Fault("on two threads at once, " + fault);
    }
  }

  const Subject& subject_;
  Ledger& ledger_;
  Draft& draft_;
  Program program_;
  const ValueIds inputs_;  // As the draft knows them, before any decomposition.
  const Oracle oracle_;
  std::vector<const Node*> nodes_;
  std::map<const Node*, TenonClaim> claims_;
  std::map<int, std::map<ValueId, Constant>> live_;  // The values so far of each call that goes on.
};

}  // namespace

bool joins_ends(const Subject& subject, Draft& draft, Program program) {
  return Trial(subject, draft, std::move(program)).joins_ends();
}

void try_case(const Subject& subject, Draft& draft, Program program) {
  Trial(subject, draft, std::move(program)).run();
}

}  // namespace tenon::conformance
