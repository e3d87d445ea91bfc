// Operations that Tenon lacks: one with a shape rule of its own, and one that writes a ref.
#include "tenon/plugins/kit.h"

namespace {

using tenon::ffi::float32;
using tenon::plugins::Inference;
using tenon::plugins::KernelCall;

// [x0, x1, ...] gives [x0, x0, x1, x1, ...].
void stutter_type(Inference& inference) {
  const tenon::plugins::Value& x = inference.operand(0);
  if (x.rank() != 1) throw std::invalid_argument("it takes a vector");
  inference.add_result(x.dtype, {inference.multiply(x.shape[0], 2)});
}

void stutter(const KernelCall& call) {
  const auto x = call.operand(0).values<float>(), y = call.result().values<float>();
  for (size_t i = 0; i < y.size(); ++i) y[i] = x[i / 2];
}

// The host saves the ref first, so this too can be rolled back.
void halve(const KernelCall& call) {
  for (float& x : call.operand(0).values<float>()) x /= 2;
}

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of(
      host, {.name = "custom",
             .score = 2,
             .kernels = {{"com.example.Stutter", stutter, {float32}},
                         {"com.example.Halve", halve, {float32}}},
             .operations = {{"com.example.Stutter", 1, stutter_type},
                            {"com.example.Halve", 1, [](Inference&) {}, {TENON_WRITE}}}});
}
