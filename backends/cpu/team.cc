#include "backends/cpu/team.h"

#include <emmintrin.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <vector>

namespace tenon::cpu {
namespace {

// A forked child has none of TBB's threads, and its locks may be held for ever.
std::atomic<bool> has_lost_workers = false;

void watch_for_forks() {
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { has_lost_workers = true; });
}

int usable_threads(int wanted) {
  if (wanted == 1 || has_lost_workers) return 1;
  const int allowed = static_cast<int>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
  return wanted > 0 ? std::min(wanted, allowed) : allowed;
}

// A loop, while it runs.
struct alignas(128) Job {
  std::atomic<uint64_t> open = 0;  // Its serial number while workers may join, and otherwise 0.
  std::atomic<int> visitors = 0;
  int members = 0;
  int64_t grain = 1;
  const FunctionRef<void(Share&)>* body = nullptr;
  std::vector<Share::Block> blocks;

  alignas(128) std::atomic<bool> taken = false;
  uint64_t serial = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void work(int worker) noexcept {
    try {
      Share share(blocks.data(), members, worker, grain);
      (*body)(share);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  // Whether the loop had room for it. Once `visitors` is raised, an open job cannot end.
  bool visit(uint64_t number, int worker) {
    ++visitors;
    const bool joins = open == number && worker < members;
    if (joins) work(worker);
    --visitors;
    return joins;
  }

  void close() {
    open = 0;
    for (int spins = 0; visitors != 0; ++spins) spins < 4096 ? _mm_pause() : void(sched_yield());
  }
};

}  // namespace

struct Team::Workers {
  static constexpr int kJobs = 8;  // Further callers at once work alone.
  static constexpr std::chrono::microseconds kPatience{250};

  explicit Workers(int size) : enlisted(size) {
    for (Job& job : jobs) job.blocks = std::vector<Share::Block>(size);
  }

  void serve(int worker) {
    using Clock = std::chrono::steady_clock;
    uint64_t seen[kJobs] = {};
    Clock::time_point idle_since;
    for (int idle = 1;; ++idle) {
      for (int i = 0; i < kJobs; ++i) {
        const uint64_t number = jobs[i].open.load(std::memory_order_relaxed);
        if (number == 0 || number == seen[i]) continue;
        seen[i] = number;
        if (jobs[i].visit(number, worker)) idle = 0;
      }
      _mm_pause();
      if (idle == 32) idle_since = Clock::now();
      if (idle > 32 && idle % 32 == 0 && Clock::now() - idle_since > kPatience) break;
    }
    enlisted[worker] = false;
  }

  Job jobs[kJobs];
  std::vector<std::atomic<bool>> enlisted;
};

bool Share::refill() {
  for (; exhausted_ < count_; ++exhausted_) {
    Block& block = blocks_[(worker_ + exhausted_) % count_];
    if (block.next.load(std::memory_order_relaxed) >= block.end) continue;
    const int64_t first = block.next.fetch_add(grain_, std::memory_order_relaxed);
    if (first >= block.end) continue;
    next_ = first;
    end_ = std::min(first + grain_, block.end);
    return true;
  }
  return false;
}

Team::Team(int threads) : size_(usable_threads(threads)) {
  if (size_ == 1) return;
  watch_for_forks();
  workers_ = std::make_shared<Workers>(size_);
  arena_.reset(new tbb::task_arena(size_), [](tbb::task_arena* arena) {
    if (!has_lost_workers) delete arena;
  });
}

void Team::spread(int64_t tasks, int64_t nanoseconds, FunctionRef<void(Share&)> body) const {
  Job* const job =
      std::ranges::find_if(workers_->jobs, [](Job& each) { return !each.taken.exchange(true); });
  const std::unique_ptr<Job, void (*)(Job*)> lease(
      job == std::end(workers_->jobs) ? nullptr : job,
      [](Job* own) { own->taken.store(false, std::memory_order_release); });
  if (!lease || has_lost_workers) {
    Share all(tasks);
    return body(all);
  }

  const int members =
      static_cast<int>(std::min({int64_t{size_}, tasks, tasks * nanoseconds / kWorthAThread}));
  for (int worker = 1; worker < members; ++worker) {
    if (workers_->enlisted[worker].load(std::memory_order_relaxed) ||
        workers_->enlisted[worker].exchange(true))
      continue;
    static_cast<tbb::task_arena*>(arena_.get())->enqueue([workers = workers_, worker] {
      workers->serve(worker);
    });
  }
  job->members = members;
  job->grain = std::max<int64_t>(1, kWorthAThread / nanoseconds);
  job->body = &body;
  for (int worker = 0; worker < members; ++worker) {
    job->blocks[worker].next.store(tasks * worker / members, std::memory_order_relaxed);
    job->blocks[worker].end = tasks * (worker + 1) / members;
  }
  job->open.store(++job->serial, std::memory_order_release);
  job->work(0);
  job->close();
  if (job->failed) {
    job->failed = false;
    std::rethrow_exception(std::exchange(job->failure, nullptr));
  }
}

}  // namespace tenon::cpu
