#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "cli/input_arguments.h"
#include "cli/model_arguments.h"

namespace tenon::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5, kMostRuns = 100000;

struct BenchArguments {
  ModelArguments model;
  InputArguments inputs;
  double seconds = 1;
  bool json = false;
};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Each starts from the same state, and the first is the warm-up.
std::vector<double> time_runs(const Model& model, const Inputs& inputs, double seconds) {
  Session session = model.session();
  std::optional<Checkpoint> fresh;
  if (!model.state().empty()) fresh = session.checkpoint();
  std::vector<double> times;
  const Clock::time_point begun = Clock::now();
  while (times.size() <= kFewestRuns ||
         (times.size() <= kMostRuns && milliseconds_since(begun) < 1000 * seconds)) {
    const Clock::time_point start = Clock::now();
    session.run(inputs);
    times.push_back(milliseconds_since(start));
    if (fresh) session.rollback(*fresh);
  }
  return times;
}

// Not from getrusage, which would count the parent process from before exec.
double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

int bench(const BenchArguments& arguments) {
  const Clock::time_point start = Clock::now();
  const Model model = arguments.model.load(arguments.inputs.given_sizes());
  const double load = milliseconds_since(start);
  std::vector<double> times =
      time_runs(model, arguments.inputs.read_or_invent(model), arguments.seconds);
  const double first = times.front();
  times.erase(times.begin());
  std::ranges::sort(times);
  const double peak_mb = peak_resident_bytes() / 1e6;
  const char* layout =
      arguments.json
          ? R"({{"median_ms": {:.6g}, "min_ms": {:.6g}, "runs": {}, "first_ms": {:.6g}, )"
            R"("load_ms": {:.6g}, "peak_rss_mb": {:.1f}}})"
            "\n"
          : "median {:.4g} ms, least {:.4g} ms, of {} runs\n"
            "first run {:.4g} ms, load {:.4g} ms, peak memory {:.0f} MB\n";
  fmt::print(fmt::runtime(layout), times[times.size() / 2], times.front(), times.size(), first,
             load, peak_mb);
  return 0;
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<BenchArguments>();
  const Flags own = {
      {"--seconds", &arguments->seconds, "How long to keep running; the default is 1", "S"},
      {"--json", &arguments->json, "Print JSON"},
  };
  return {"bench", "Time a model", arguments->inputs.flags() + own + arguments->model.flags(),
          [arguments] { return bench(*arguments); }};
}

}  // namespace tenon::cli
