#include "tenon/sdk/jit.h"

#include <deque>

#include "sdk/tracing/compiled.h"

namespace tenon::detail {

using internal::Compiled;

struct JitCache::State {
  static constexpr size_t kKept = 64;

  struct Entry {
    std::string structure;
    std::shared_ptr<const Compiled> compiled;
    std::shared_ptr<const std::any> tree;
  };

  Entry compile(const std::vector<Argument>& arguments, const Tracer& tracer) {
    if (!pipeline) pipeline.emplace(options);
    internal::Trace trace(pipeline->environment());
    Arrays leaves;
    for (const Argument& argument : arguments) {
      const Ref* ref = std::get_if<Ref>(&argument);
      leaves.push_back(ref ? leaf_of(trace.add_argument(*ref))
                           : trace.add_argument(std::get<Value>(argument)));
    }
    auto [results, tree] = tracer(leaves);
    return {{},
            std::make_shared<const Compiled>(*pipeline, trace.finish(results)),
            std::make_shared<const std::any>(std::move(tree))};
  }

  Options options;
  std::optional<internal::Pipeline> pipeline;
  std::recursive_mutex mutex;
  std::deque<Entry> entries;
};

JitCache::JitCache(Options options) : state_(std::make_shared<State>()) {
  state_->options = std::move(options);
}

JitCache::Results JitCache::run(const std::string& structure,
                                const std::vector<Argument>& arguments,
                                const Tracer& tracer) const {
  if (internal::Trace::find()) {
    internal::fail("TraceError",
                   "inside a traced function, call the plain function and not its jit");
  }
  std::vector<Compiled::Argument> given;
  for (const Argument& argument : arguments) {
    const Ref* ref = std::get_if<Ref>(&argument);
    given.push_back({ref ? tenon_none() : std::get<Value>(argument).raw(), ref});
  }
  const auto find = [&] {
    const std::lock_guard lock(state_->mutex);
    for (const State::Entry& entry : state_->entries) {
      if (entry.structure == structure && entry.compiled->accepts(given)) {
        return std::pair(entry.compiled, entry.tree);
      }
    }
    State::Entry& made = state_->entries.emplace_front(state_->compile(arguments, tracer));
    made.structure = structure;
    if (state_->entries.size() > State::kKept) state_->entries.pop_back();
    return std::pair(made.compiled, made.tree);
  };
  const auto entry = internal::translated(find, "TraceError");
  return {internal::translated([&] { return entry.first->run(given); }), entry.second};
}

}  // namespace tenon::detail
