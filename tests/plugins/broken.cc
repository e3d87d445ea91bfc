// A plugin of one operation, which goes wrong in the way that $FAULT names.
#include <cmath>
#include <cstdlib>
#include <thread>

#include "tenon/plugins/kit.h"

namespace {

using namespace tenon;

bool has(std::string_view fault) { return std::getenv("FAULT") && fault == std::getenv("FAULT"); }

void maximum(const plugins::KernelCall& call) {
  const ffi::TensorView result = call.result();
  const auto element = [&](int operand, int64_t position) -> float& {
    const ffi::TensorView x = call.operand(operand);
    if (has("ignores_broadcasts")) return x.values<float>()[position % x.size()];
    int64_t offset = 0;
    for (size_t back = 1; back <= x.rank(); position /= result.shape().end()[-back++]) {
      offset += position % result.shape().end()[-back] % x.shape().end()[-back] *
                x.strides().end()[-back];
    }
    return x.values<float>()[offset];
  };
  if (has("crashes")) std::abort();
  if (has("exits")) std::exit(0);
  if (has("hangs")) std::this_thread::sleep_for(std::chrono::hours(1));
  if (has("refuses_empty") && result.size() == 0) throw std::runtime_error("no elements");
  float* const y = result.values<float>().data();
  const int64_t count = has("skips_the_tail") ? result.size() / 4 * 4 : result.size();
  for (int64_t i = 0; i < count; ++i) {
    const float a = element(0, i), b = element(1, i);
    y[i] = has("drops_nan") ? std::fmax(a, b) : a > b || a != a ? a : b;
    if (has("is_imprecise")) y[i] *= 1.001f;
  }
  if (has("overruns")) y[count] = 0;
  if (has("underruns")) y[-1] = 0;
  if (has("writes_an_operand") && count > 0) element(0, 0) = 12345;
}

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return plugins::plugin_of(
      host, {.name = "broken",
             .kernels = {{has("claims_nothing") ? "none" : "max", maximum, {ffi::float32}}}});
}
