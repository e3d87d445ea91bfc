#include "runtime/host/backend.h"

#include <algorithm>
#include <charconv>

#include "compiler/ir/error.h"
#include "runtime/host/backend_cache.h"
#include "runtime/host/threads.h"

namespace tenon::runtime {
namespace {

struct Choice {
  const plugins::Candidate* candidate;
  int device;

  const TenonDevice& info() const { return candidate->devices[device]; }
};

Choice best_device(const plugins::Candidate& candidate) {
  const auto best = std::ranges::max_element(candidate.devices, {}, &TenonDevice::score);
  return {&candidate, static_cast<int>(best - candidate.devices.begin())};
}

Choice named_device(const plugins::Discovery& discovery, const std::string& name) {
  const size_t colon = name.find(':');
  Choice choice = best_device(discovery.at(name.substr(0, colon)));
  if (colon == std::string::npos) return choice;
  const char* const end = name.data() + name.size();
  const std::from_chars_result parsed =
      std::from_chars(name.data() + colon + 1, end, choice.device);
  const int count = std::ssize(choice.candidate->devices);
  if (parsed.ptr != end || parsed.ec != std::errc() || choice.device < 0 ||
      choice.device >= count) {
    compiler::fail("there is no device \"{}\"; that backend's are numbered 0 to {}", name,
                   count - 1);
  }
  return choice;
}

int threads_asked_for(const BackendOptions& options) {
  const auto found = options.find("threads");
  if (found == options.end()) return 1;
  const std::string& text = found->second;
  int threads = 0;
  const std::from_chars_result parsed =
      std::from_chars(text.data(), text.data() + text.size(), threads);
  if (parsed.ec == std::errc() && *parsed.ptr == 0 && threads >= 0) return threads;
  throw ffi::Error("ValueError", "threads must be a count, or 0 for all, not \"" + text + "\"");
}

Services with_threads(Services services, const BackendOptions& options) {
  if (!services.threads) services.threads = make_threads(threads_asked_for(options));
  return services;
}

}  // namespace

Backend::Backend(const plugins::Candidate& candidate, int device, const BackendOptions& options,
                 Services services, bool is_named)
    : plugin_(candidate.plugin),
      device_(candidate.devices[device].memory),
      shares_tensors_(candidate.devices[device].shares_tensors != 0),
      is_named_(is_named),
      services_(with_threads(std::move(services), options)),
      cache_(services_.store ? new BackendCache(services_.store, candidate, device) : nullptr),
      lent_{sizeof(TenonServices), services_.threads.get(), cache_.get()} {
  std::vector<TenonOption> list;
  for (const auto& option : options) list.push_back({option.first.c_str(), option.second.c_str()});
  if (options.contains(TENON_SERVICES_OPTION))
    throw ffi::Error("ValueError", "the option " TENON_SERVICES_OPTION " is the host's own");
  if (plugin_.abi_minor >= 1)
    list.push_back({TENON_SERVICES_OPTION, reinterpret_cast<const char*>(&lent_)});
  const auto count = static_cast<int32_t>(list.size());
  try {
    if (plugin_.open) checked(plugin_.open, device, list.data(), count, &context_);
  } catch (const ffi::Error& error) {
    throw error.within("while opening the backend \"" + name() + "\"");
  }
}

Backend::~Backend() {
  if (plugin_.close && !plugins::exiting()) plugin_.close(context_);
}

std::vector<TenonClaim> Backend::claim(const TenonGraph& graph) const {
  std::vector<TenonClaim> claims(graph.node_count, {sizeof(TenonClaim), -1});
  std::vector<TenonClaim*> pointers;
  for (TenonClaim& claim : claims) pointers.push_back(&claim);
  checked(plugin_.claim, context_, &graph, pointers.data());
  return claims;
}

Kernel Backend::compile(const TenonGraph& graph) const {
  Kernel kernel{.absorbed = std::vector<uint8_t>(graph.input_count)};
  TenonRegion region{sizeof(TenonRegion), tenon_none(), kernel.absorbed.data()};
  checked(plugin_.compile, context_, &graph, &region);
  if (region.function.tag != TENON_FUNCTION) {
    tenon_value_release(&region.function);
    compiler::fail("the backend \"{}\" compiled a region to something that is no function", name());
  }
  kernel.function.reset(reinterpret_cast<TenonFunction*>(region.function.as.object),
                        [](TenonFunction* function) {
                          if (!plugins::exiting()) tenon_object_release(&function->object);
                        });
  return kernel;
}

std::string warning_of_failure_to_open(std::string_view backend, const ffi::Error& error) {
  return fmt::format("the backend \"{}\" is left out, since it cannot be opened: {}", backend,
                     error.what());
}

Backends open_backends(const plugins::Discovery& discovery, const std::string& preferred,
                       const BackendOptions& options, std::vector<std::string>& warnings,
                       Services services) {
  services = with_threads(std::move(services), options);
  std::vector<Choice> choices;
  if (!preferred.empty()) choices.push_back(named_device(discovery, preferred));
  const size_t named = choices.size();
  for (const plugins::Candidate& candidate : discovery.candidates) {
    if (!candidate.usable() || (named && &candidate == choices[0].candidate)) continue;
    const Choice choice = best_device(candidate);
    const bool is_accelerator = choice.info().memory.device_type != kDLCPU;
    if (choice.info().score > 0 && !(named && is_accelerator)) choices.push_back(choice);
  }
  std::stable_sort(choices.begin() + named, choices.end(), [](const Choice& a, const Choice& b) {
    return a.info().score > b.info().score;
  });
  Backends backends;
  for (const Choice& choice : choices) {
    const bool is_named = named && backends.empty();
    try {
      backends.push_back(
          std::make_shared<Backend>(*choice.candidate, choice.device, options, services, is_named));
    } catch (const ffi::Error& error) {
      // A ValueError is about an option that the user gave.
      if (is_named || &choice == &choices.back() || error.kind() == std::string_view("ValueError"))
        throw;
      warnings.push_back(warning_of_failure_to_open(choice.candidate->plugin.name, error));
    }
  }
  return backends;
}

}  // namespace tenon::runtime
