#include "backends/cpu/plan/schedule.h"

#include <alloca.h>

namespace tenon::cpu {
namespace {

// An empty tensor may have no memory, but an offset must not be added to null.
char* address_of(void* data) {
  alignas(64) static char nothing;
  return data ? static_cast<char*>(data) : &nothing;
}

}  // namespace

void Schedule::run(const plugins::Call& call) const {
  constexpr size_t kMostOnStack = 4096;
  const size_t words = sizes.count() + buffer_count;
  const std::unique_ptr<int64_t[]> spill(words > kMostOnStack ? new int64_t[words] : nullptr);
  auto* const variables =
      spill ? spill.get() : static_cast<int64_t*>(alloca(words * sizeof(int64_t)));
  auto** const buffers = reinterpret_cast<char**>(variables + sizes.count());
  sizes.evaluate(call, variables);

  Frame frame{engine->kernels, engine->team, variables, buffers};
  for (const auto [buffer, index] : inputs) {
    buffers[buffer] = address_of(call.input(index).data());
  }
  for (const auto [buffer, index] : outputs) {
    buffers[buffer] = address_of(call.output(index).data());
  }
  for (const auto [buffer, data] : constants) buffers[buffer] = address_of(data);
  const int64_t bytes = workspace_bytes.checked_at(variables);
  frame.scratch_start = address_of(bytes ? call.host_workspace(bytes) : nullptr);
  frame.scratch_pitch = frame(scratch_pitch);
  for (const auto& [buffer, offset] : temporaries) {
    buffers[buffer] = frame.scratch_start + frame(offset);
  }

  for (size_t i = 0; i < kernels.size(); ++i) {
    call.step(steps[i].kind.c_str(), steps[i].nodes, [&] {
      try {
        kernels[i](frame);
      } catch (const ffi::Error& error) {
        throw error.within(places[i]);
      }
    });
  }
}

}  // namespace tenon::cpu
