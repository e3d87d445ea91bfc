// The C entry points behind tenon/plugins/backend.h.
//
// Whatever holds a static is hidden: the system loader would otherwise share one copy among all
// plugins. The statics are never destroyed, so that the order of exit does not matter.
#pragma once

#include <set>

#include "tenon/ffi/function.h"
#include "tenon/plugins/backend.h"
#include "tenon/plugins/vocabulary.h"

namespace tenon::plugins {
namespace detail {

[[gnu::visibility("hidden")]] inline std::atomic<const TenonHost*> current_host;

// Makes the views that only the host's calls may make.
struct Access {
  template <class View, class... Parts>
  static View make(Parts&&... parts) {
    return View(std::forward<Parts>(parts)...);
  }
};

template <class Body>
int guarded(TenonValue* error, Body body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return ffi::fail_with_current_exception(error);
  }
}

// Items, with the array of pointers to them that the ABI takes.
template <class Item>
struct PointerArray {
  explicit PointerArray(std::vector<Item> from) : items(std::move(from)) {
    for (const Item& item : items) pointers.push_back(&item);
  }

  std::vector<Item> items;
  std::vector<const Item*> pointers;
};

inline TenonOperation to_abi(const Operation& operation) {
  if (!operation.effects.empty() && std::ssize(operation.effects) != operation.operand_count) {
    throw Error("ValueError", operation.name + " must have an effect for each operand, or none");
  }
  const auto infer = [](const void* self, TenonInference* host, TenonValue* error) {
    return guarded(error, [&] {
      const auto& custom = *static_cast<const Operation*>(self);
      if (!custom.shape_rule) throw Error("ValueError", custom.name + " has no shape rule");
      auto inference = Access::make<Inference>(*host);
      custom.shape_rule(inference);
    });
  };
  return {sizeof(TenonOperation),
          operation.name.c_str(),
          operation.operand_count,
          operation.effects.empty() ? nullptr : operation.effects.data(),
          &operation,
          infer};
}

inline TenonDevice to_abi(const Device& device) {
  return {sizeof(TenonDevice),  device.name.c_str(), device.memory, device.score, 0,
          device.shares_tensors};
}

// The result points into `items`.
template <class Item>
auto to_abi(const std::vector<Item>& items) {
  std::vector<decltype(to_abi(items[0]))> converted;
  for (const Item& item : items) converted.push_back(to_abi(item));
  return new PointerArray(std::move(converted));
}

inline void hand_over(Region region, const TenonGraph& graph, TenonRegion& to) {
  struct Compiled {
    std::function<void(const Call&)> run;
    int input_count;
  };
  for (const int input : region.absorbed) {
    if (input < 0 || input >= graph.input_count) {
      throw Error("ValueError", "Region::absorbed must hold positions in Graph::inputs");
    }
    to.absorbed[input] = 1;
  }
  const auto call = [](void* self, const TenonValue* arguments, int32_t, TenonValue* result) {
    const auto& compiled = *static_cast<const Compiled*>(self);
    return guarded(result,
                   [&] { compiled.run(Access::make<Call>(arguments, compiled.input_count)); });
  };
  to.function =
      ffi::Value(ffi::Function::from_c("region", call,
                                       new Compiled{std::move(region.run), graph.input_count},
                                       [](void* self) { delete static_cast<Compiled*>(self); }))
          .release();
}

template <class Backend>
struct [[gnu::visibility("hidden")]] Adapter {
  struct Context {
    Context(int device, const Options& options) : backend(device, options) {}

    Backend backend;
    std::set<std::string> reasons;  // The host reads them for as long as the context lives.
  };

  static Backend& backend(void* context) { return static_cast<Context*>(context)->backend; }

  static int devices(const TenonDevice* const** devices, int32_t* count, TenonValue* error) {
    return guarded(error, [&] {
      static const auto* const found = new std::vector<Device>(Backend::devices());
      static const auto* const listed = to_abi(*found);
      *devices = listed->pointers.data();
      *count = static_cast<int32_t>(listed->pointers.size());
    });
  }

  static int open(int32_t device, const TenonOption* options, int32_t count, void** context,
                  TenonValue* error) {
    return guarded(error, [&] {
      *context = new Context(device, Access::make<Options>(std::span(options, count)));
    });
  }

  static int claim(void* context, const TenonGraph* graph, TenonClaim* const* to,
                   TenonValue* error) {
    return guarded(error, [&] {
      std::vector<Claim> claims(graph->node_count);
      backend(context).claim(Graph(*graph), std::span<Claim>(claims));
      std::set<std::string>& reasons = static_cast<Context*>(context)->reasons;
      for (size_t i = 0; i < claims.size(); ++i) {
        if (!graph->nodes[i]->available) continue;
        to[i]->group = claims[i].group;
        to[i]->strided_operands = claims[i].strided_operands;
        if (claims[i].reason.empty()) continue;
        to[i]->reason = reasons.insert(claims[i].reason).first->c_str();
      }
    });
  }

  static int compile(void* context, const TenonGraph* graph, TenonRegion* to, TenonValue* error) {
    return guarded(error, [&] { hand_over(backend(context).compile(Graph(*graph)), *graph, *to); });
  }

  static constexpr bool kHasQueues = requires(Backend & self) { self.create_queue(); };
  static constexpr bool kHasMemory = requires(Backend & self) { self.allocate(0); };

  static auto& queue_at(void* queue) {
    using Queue = typename decltype(std::declval<Backend>().create_queue())::element_type;
    return *static_cast<Queue*>(queue);
  }

  static void add_queues(TenonPlugin & plugin) {
    plugin.create_queue = [](void* context, void** queue, TenonValue* error) {
      return guarded(error, [&] { *queue = backend(context).create_queue().release(); });
    };
    plugin.destroy_queue = [](void*, void* queue) { delete &queue_at(queue); };
    plugin.wait = [](void* context, void* queue, TenonValue* error) {
      return guarded(error, [&] { backend(context).wait(queue_at(queue)); });
    };
  }

  static void copy(void* context, [[maybe_unused]] void* queue, const TenonCopy& what) {
    if constexpr (kHasQueues) {
      backend(context).copy(queue_at(queue), what);
    } else {
      backend(context).copy(what);
    }
  }

  static void add_memory(TenonPlugin & plugin) {
    plugin.allocate = [](void* context, uint64_t bytes, void** data, TenonValue* error) {
      return guarded(error, [&] { *data = backend(context).allocate(bytes); });
    };
    plugin.release = [](void* context, void* data) { backend(context).release(data); };
    plugin.copy = [](void* context, void* queue, const TenonCopy* what, TenonValue* error) {
      return guarded(error, [&] { copy(context, queue, *what); });
    };
  }

  static TenonPlugin build() {
    static const auto* const description = new Description(Backend::describe());
    static const auto* const operations = to_abi(description->operations);
    TenonPlugin plugin{};
    plugin.struct_size = sizeof(TenonPlugin);
    plugin.abi_major = TENON_ABI_MAJOR;
    plugin.abi_minor = TENON_ABI_MINOR;
    static_assert(kVocabularyVersion == TENON_VOCABULARY_VERSION);
    plugin.vocabulary_version = kVocabularyVersion;
    plugin.name = description->name.c_str();
    plugin.version = description->version.c_str();
    plugin.operation_count = static_cast<int32_t>(operations->pointers.size());
    plugin.operations = operations->pointers.data();
    plugin.devices = devices;
    plugin.open = open;
    plugin.close = [](void* context) { delete static_cast<Context*>(context); };
    plugin.claim = claim;
    plugin.compile = compile;
    if constexpr (kHasQueues) add_queues(plugin);
    if constexpr (kHasMemory) add_memory(plugin);
    return plugin;
  }

  static const TenonPlugin* plugin() {
    static const TenonPlugin built = build();
    return &built;
  }
};

}  // namespace detail

inline void log_message(int level, const std::string& message) {
  if (const TenonHost* host = detail::current_host) host->log(level, message.c_str());
}

template <class Backend>
const TenonPlugin* plugin_of(const TenonHost* host) {
  // Another major version's host has other fields. It reads only this plugin's version.
  if (host && host->abi_major == TENON_ABI_MAJOR) detail::current_host = host;
  try {
    return detail::Adapter<Backend>::plugin();
  } catch (const std::exception& error) {
    log_message(TENON_LOG_WARNING, error.what());
    return nullptr;
  }
}

}  // namespace tenon::plugins
