// Times a three-argument call into another shared library, from C++ arguments to a C++ result.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "tenon/ffi/module.h"

namespace {

constexpr int rounds = 101;
constexpr int64_t calls_per_round = 200'000;

struct Timing {
  double nanoseconds;
  int64_t checksum;
};

template <class Call>
[[gnu::noinline]] Timing time_calls(Call call) {
  int64_t checksum = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls_per_round; ++i) checksum += call(i);
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  return {elapsed.count() / calls_per_round, checksum};
}

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

// The three take turns, so that a busy machine slows them alike. Returns whether they agreed.
template <class Plain, class Ours, class Peer>
bool compare(const char* name, Plain plain, Ours ours, Peer peer) {
  std::array<std::vector<double>, 3> samples;
  for (int round = 0; round < rounds; ++round) {
    const Timing timings[] = {time_calls(plain), time_calls(ours), time_calls(peer)};
    for (size_t i = 0; i < samples.size(); ++i) {
      if (timings[i].checksum != timings[0].checksum) return false;
      samples[i].push_back(timings[i].nanoseconds);
    }
  }
  std::printf("%-8s %8.2f %8.2f %8.2f %11.2fx\n", name, median(samples[0]), median(samples[1]),
              median(samples[2]), median(samples[2]) / median(samples[1]));
  return true;
}

// The peer's quickest way in. Its Module::GetFunction adds a wrapper round this.
tvm::ffi::Function peer_function(const tenon::ffi::Library& library, const std::string& name) {
  auto* call = library.find<std::remove_pointer_t<TVMFFISafeCallType>>("__tvm_ffi_" + name);
  return tvm::ffi::Function::FromExternC(nullptr, call, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return std::fputs("usage: calls LIBCALLEES\n", stderr), 2;
  const auto ours = tenon::ffi::Module::load(argv[1]);

  std::printf("Median nanoseconds for a call\n%-8s %8s %8s %8s %12s\n", "", "pointer", "ffi",
              "tvm-ffi", "ffi's speed");

  auto* plain_scalars = ours.library().find<int64_t(int64_t, int64_t, int64_t)>("plain_scalars");
  const tenon::ffi::Function our_scalars = ours["scalars"];
  const tvm::ffi::Function peer_scalars = peer_function(ours.library(), "scalars");
  const bool scalars_agree = compare(
      "scalars", [&](int64_t i) { return plain_scalars(i, 3, i); },
      [&](int64_t i) { return our_scalars(i, 3, i).as<int64_t>(); },
      [&](int64_t i) { return peer_scalars(i, 3, i).cast<int64_t>(); });

  const tenon::ffi::Tensor tensor = tenon::ffi::Tensor::zeros(tenon::ffi::float32, {4});
  auto* t = const_cast<DLTensor*>(&tensor.dl_tensor());
  auto* plain_tensors =
      ours.library().find<int64_t(DLTensor*, DLTensor*, DLTensor*)>("plain_tensors");
  const tenon::ffi::Function our_tensors = ours["tensors"];
  const tvm::ffi::Function peer_tensors = peer_function(ours.library(), "tensors");
  const bool tensors_agree = compare(
      "tensors", [&](int64_t) { return plain_tensors(t, t, t); },
      [&](int64_t) { return our_tensors(t, t, t).as<int64_t>(); },
      [&](int64_t) { return peer_tensors(t, t, t).cast<int64_t>(); });

  if (!scalars_agree || !tensors_agree) return std::fputs("the results differ\n", stderr), 1;
}
