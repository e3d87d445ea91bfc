// Watches the process that runs the plugin, and starts another when it crashes.
#include "runtime/conformance/conformance.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "runtime/conformance/suite.h"

namespace tenon::conformance {
namespace {

std::shared_ptr<Ledger> shared_ledger() {
  void* memory =
      mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) Ledger{}, [](Ledger* ledger) { munmap(ledger, sizeof(Ledger)); }};
}

pid_t start_suite(const Options& options, Ledger& ledger) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Keeps freed memory, or most of the time goes to mapping it again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  run_suite(options, ledger);
  std::exit(0);  // Not _exit, since the plugin's destructors are under test too.
}

// The child's status, or nothing if it hung and was killed.
std::optional<int> watch(pid_t child, const Ledger& ledger, std::chrono::seconds timeout) {
  using Clock = std::chrono::steady_clock;
  uint64_t heartbeat = ledger.heartbeat;
  Clock::time_point last = Clock::now();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (const uint64_t now = ledger.heartbeat; std::exchange(heartbeat, now) != now)
      last = Clock::now();
    if (Clock::now() - last > timeout) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return std::nullopt;
    }
    usleep(10'000);
  }
  return status;
}

std::string how_it_ended(std::optional<int> status, const Options& options) {
  if (!status) return fmt::format("hangs for more than {} s", options.timeout_seconds);
  if (WIFSIGNALED(*status)) return fmt::format("crashes ({})", strsignal(WTERMSIG(*status)));
  return fmt::format("ends the process (status {})", WEXITSTATUS(*status));
}

}  // namespace

bool check(const Options& options) {
  const std::shared_ptr<Ledger> ledger = shared_ledger();
  for (bool again = true; again;) {
    const std::optional<int> status = watch(start_suite(options, *ledger), *ledger,
                                            std::chrono::seconds(options.timeout_seconds));
    if (ledger->finished && status == 0) break;
    report_failure(options, *ledger,
                   fmt::format("{} {}", how_it_ended(status, options), ledger->stage.text()));
    // A plugin that hangs once is likely to keep the user waiting again.
    again = status && !ledger->name.text().empty();
  }
  if (ledger->failures == 0 && ledger->calls == 0) {
    fmt::print("FAILED: it claims nothing that was offered, so nothing was checked\n");
    return false;
  }
  if (ledger->failures > 0) {
    fmt::print("{} failed, {} regions passed\n", ledger->failures, ledger->regions);
    return false;
  }
  fmt::print("passed: {} regions in {} calls\n", ledger->regions, ledger->calls);
  return true;
}

}  // namespace tenon::conformance
