// Stands for a program that was compiled with the headers of release 1.0, so it declares for itself
// what it uses of them. Its Options end where unreadable memory begins.
#include <sys/mman.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

struct StatePairs {
  bool automatic = false;
  std::map<std::string, std::string> names;
};

struct Options {
  std::string backend;
  int threads = 0;
  std::string precision = "f32";
  StatePairs state;
  std::optional<uint64_t> seed;
  std::vector<std::string> plugin_paths;
  std::map<std::string, std::string> backend_options;
  std::vector<std::string> trainable;
  size_t memory_budget = 0;
  double timeout = 0;
  bool optimise = true;
};

struct Model {
  std::shared_ptr<const void> impl;
};

Model load(const std::string& path, const Options& options);
Model load_from_memory(std::string_view contents, const Options& options,
                       const std::optional<std::string>& folder);

namespace detail {
struct JitCache {
  explicit JitCache(Options options);
  std::shared_ptr<void> state;
};
}  // namespace detail

}  // namespace tenon

int main() {
  constexpr size_t kHalf = 1 << 16;
  auto* const memory = static_cast<char*>(
      mmap(nullptr, 2 * kHalf, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + kHalf, kHalf, PROT_NONE);
  auto* const options = new (memory + kHalf - sizeof(tenon::Options)) tenon::Options;
  const bool all_work =
      tenon::load("tests/compat/program.tn", *options).impl &&
      tenon::load_from_memory("tenon 1\nfn main(x: f32[1]) { x }", *options, std::nullopt).impl &&
      tenon::detail::JitCache(*options).state;
  options->~Options();
  return all_work ? 0 : 1;
}
