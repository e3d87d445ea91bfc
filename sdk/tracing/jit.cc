#include "tenon/sdk/jit.h"

#include <deque>

#include "sdk/tracing/compiled.h"
#include "sdk/tracing/container_journal.h"

namespace tenon::detail {

using internal::Compiled;

struct JitCache::State {
  static constexpr size_t kKept = 64;

  struct Entry {
    std::string structure;
    Compiled compiled;
    std::any tree;
    internal::ContainerRecord containers;
  };

  // An entry, and what it has read from the call's containers.
  struct Match {
    std::shared_ptr<const Entry> entry;
    std::vector<Value> items;
  };

  std::shared_ptr<const Entry> compile(const std::string& structure,
                                       const std::vector<Argument>& arguments, const Tracer& tracer,
                                       const LentContainers& containers) {
    if (!pipeline) pipeline.emplace(options);
    internal::Trace trace(pipeline->environment());
    Arrays leaves;
    for (const Argument& argument : arguments) {
      const Ref* ref = std::get_if<Ref>(&argument);
      leaves.push_back(ref ? leaf_of(trace.add_argument(*ref))
                           : trace.add_argument(std::get<Value>(argument)));
    }
    internal::ContainerJournal journal(trace, containers);
    auto [results, tree] = tracer(leaves);
    internal::ContainerRecord record = journal.finish(results);
    return std::shared_ptr<const Entry>(new Entry{
        structure, {*pipeline, trace.finish(results)}, std::move(tree), std::move(record)});
  }

  static std::vector<Compiled::Argument> borrow(const std::vector<Argument>& arguments,
                                                const std::vector<Value>& items) {
    std::vector<Compiled::Argument> given;
    given.reserve(arguments.size() + items.size());
    for (const Argument& argument : arguments) {
      const Ref* ref = std::get_if<Ref>(&argument);
      given.push_back({ref ? tenon_none() : std::get<Value>(argument).raw(), ref});
    }
    for (const Value& item : items) given.push_back({item.raw()});
    return given;
  }

  Match find(const std::string& structure, const std::vector<Argument>& arguments,
             const Tracer& tracer, const LentContainers& containers) {
    const std::lock_guard lock(mutex);
    for (const std::shared_ptr<const Entry>& entry : entries) {
      if (entry->structure != structure) continue;
      std::optional<std::vector<Value>> items = entry->containers.read(containers);
      if (items && entry->compiled.accepts(borrow(arguments, *items))) {
        return {entry, *std::move(items)};
      }
    }
    const auto made = entries.emplace_front(compile(structure, arguments, tracer, containers));
    if (entries.size() > kKept) entries.pop_back();
    std::optional<std::vector<Value>> items = made->containers.read(containers);
    if (!items) {
      internal::fail("TraceError",
                     "a container was changed directly while it was lent\n  change it through the "
                     "function's parameter");
    }
    return {made, *std::move(items)};
  }

  Options options;
  std::optional<internal::Pipeline> pipeline;
  std::recursive_mutex mutex;
  std::deque<std::shared_ptr<const Entry>> entries;
};

JitCache::JitCache(Options options) : state_(std::make_shared<State>()) {
  state_->options = std::move(options);
}

JitCache::Results JitCache::run(const std::string& structure,
                                const std::vector<Argument>& arguments,
                                const Tracer& tracer) const {
  return run(structure, arguments, tracer, {});
}

JitCache::Results JitCache::run(const std::string& structure,
                                const std::vector<Argument>& arguments, const Tracer& tracer,
                                const LentContainers& containers) const {
  if (internal::Trace::find()) {
    internal::fail("TraceError",
                   "inside a traced function, call the plain function and not its jit");
  }
  const auto find = [&] {
    if (containers.empty()) return state_->find(structure, arguments, tracer, containers);
    return state_->find(structure + internal::aliases_among(containers), arguments, tracer,
                        containers);
  };
  const State::Match match = internal::translated(find, "TraceError");
  return internal::translated([&] {
    std::vector<Value> results = match.entry->compiled.run(State::borrow(arguments, match.items));
    match.entry->containers.commit(containers, results);
    return Results{std::move(results), {match.entry, &match.entry->tree}};
  });
}

}  // namespace tenon::detail
