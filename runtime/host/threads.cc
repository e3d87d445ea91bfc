#include "runtime/host/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <vector>

#include "runtime/host/cpu_quota.h"

namespace tenon::runtime {
namespace {

using Body = void (*)(void*, TenonShare*);

// The least work for which a thread is woken, or takes tasks.
constexpr int64_t kWorthAThread = 1500;  // Nanoseconds.

// A forked child has none of TBB's threads, and its locks may be held for ever.
std::atomic<bool> has_lost_workers = false;

void watch_for_forks() {
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { has_lost_workers = true; });
}

void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// The application may change it at any time.
int allowed_by_tbb() {
  return static_cast<int>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

int usable_threads(int wanted) {
  if (wanted == 1 || has_lost_workers) return 1;
  const int allowed = allowed_by_tbb();
  if (wanted > 0) return std::min(wanted, allowed);
  static const std::optional<int> quota = cpu_quota("/");
  return std::min(quota.value_or(allowed), allowed);
}

// The tasks that one thread takes first.
struct alignas(128) Block {
  std::atomic<int64_t> next;
  int64_t end;
};

class Share : public TenonShare {
 public:
  Share(Block* blocks, int count, int worker, int64_t grain)
      : TenonShare{sizeof(TenonShare), worker, take_from_blocks},
        blocks_(blocks),
        count_(count),
        grain_(grain) {}

 private:
  static int take_from_blocks(TenonShare* base, int64_t* first, int64_t* end) {
    auto& self = *static_cast<Share*>(base);
    for (; self.exhausted_ < self.count_; ++self.exhausted_) {
      Block& block = self.blocks_[(self.worker + self.exhausted_) % self.count_];
      if (block.next.load(std::memory_order_relaxed) >= block.end) continue;
      const int64_t taken = block.next.fetch_add(self.grain_, std::memory_order_relaxed);
      if (taken >= block.end) continue;
      *first = taken;
      *end = std::min(taken + self.grain_, block.end);
      return 1;
    }
    return 0;
  }

  Block* blocks_;
  int count_, exhausted_ = 0;
  int64_t grain_;
};

void run_alone(int64_t tasks, Body body, void* self) {
  Block all{.next = 0, .end = tasks};
  Share share(&all, /*count=*/1, /*worker=*/0, /*grain=*/tasks);
  body(self, &share);
}

// A loop, while it runs.
struct alignas(128) Job {
  std::atomic<uint64_t> open = 0;  // Its serial number while workers may join, and otherwise 0.
  std::atomic<int> visitors = 0;
  int members = 0;
  int64_t grain = 1;
  Body body = nullptr;
  void* self = nullptr;
  std::vector<Block> blocks;

  alignas(128) std::atomic<bool> taken = false;
  uint64_t serial = 0;

  void work(int worker) {
    Share share(blocks.data(), members, worker, grain);
    body(self, &share);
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
    constexpr int kMostSpins = 4096;
    open = 0;
    for (int spins = 0; visitors != 0 && spins < kMostSpins; ++spins) relax();
    while (visitors != 0) sched_yield();
  }
};

struct Workers {
  static constexpr int kJobs = 8;  // Further callers at once work alone.
  static constexpr std::chrono::microseconds kPatience{250};
  // Loops after which a worker asks again whether the application allows it.
  static constexpr int kLoopsBetweenChecks = 64;

  explicit Workers(int size) : enlisted(size) {
    for (Job& job : jobs) job.blocks = std::vector<Block>(size);
  }

  void serve(int worker) {
    using Clock = std::chrono::steady_clock;
    uint64_t seen[kJobs] = {};
    Clock::time_point idle_since;
    for (int idle = 1, loops = 0;; ++idle) {
      for (int i = 0; i < kJobs; ++i) {
        const uint64_t number = jobs[i].open.load(std::memory_order_relaxed);
        if (number == 0 || number == seen[i]) continue;
        seen[i] = number;
        if (!jobs[i].visit(number, worker)) continue;
        idle = 0;
        ++loops;
      }
      if (loops >= kLoopsBetweenChecks) {
        if (worker >= allowed_by_tbb()) break;
        loops = 0;
      }
      relax();
      if (idle == 32) idle_since = Clock::now();
      if (idle > 32 && idle % 32 == 0 && Clock::now() - idle_since > kPatience) break;
    }
    enlisted[worker] = false;
  }

  Job jobs[kJobs];
  std::vector<std::atomic<bool>> enlisted;
};

class Threads : public TenonThreads {
 public:
  explicit Threads(int size) : TenonThreads{sizeof(TenonThreads), size, run_loop} {
    if (size == 1) return;
    workers_ = std::make_shared<Workers>(size);
    arena_ = std::make_unique<tbb::task_arena>(size);
  }

 private:
  static void run_loop(const TenonThreads* base, int64_t tasks, int64_t nanoseconds, Body body,
                       void* self) {
    static_cast<const Threads*>(base)->spread(tasks, std::max<int64_t>(nanoseconds, 1), body, self);
  }

  void spread(int64_t tasks, int64_t nanoseconds, Body body, void* self) const {
    const int64_t grain = std::max<int64_t>(1, kWorthAThread / nanoseconds);
    const int members = static_cast<int>(std::min(count, tasks / grain));
    Job* const job = members > 1 && !has_lost_workers ? free_job() : nullptr;
    if (!job) return run_alone(tasks, body, self);

    for (int worker = 1; worker < members; ++worker) enlist(worker);
    job->members = members;
    job->grain = grain;
    job->body = body;
    job->self = self;
    for (int worker = 0; worker < members; ++worker) {
      job->blocks[worker].next.store(tasks * worker / members, std::memory_order_relaxed);
      job->blocks[worker].end = tasks * (worker + 1) / members;
    }
    job->open.store(++job->serial, std::memory_order_release);
    job->work(0);
    job->close();
    job->taken.store(false, std::memory_order_release);
  }

  Job* free_job() const {
    for (Job& job : workers_->jobs) {
      if (!job.taken.exchange(true)) return &job;
    }
    return nullptr;
  }

  // The others take the tasks of a worker that cannot be had.
  void enlist(int worker) const noexcept {
    std::atomic<bool>& is_enlisted = workers_->enlisted[worker];
    if (is_enlisted.load(std::memory_order_relaxed) || worker >= allowed_by_tbb()) return;
    if (is_enlisted.exchange(true)) return;
    try {
      arena_->enqueue([workers = workers_, worker] { workers->serve(worker); });
    } catch (const std::exception&) {
      is_enlisted = false;
    }
  }

  std::shared_ptr<Workers> workers_;
  std::unique_ptr<tbb::task_arena> arena_;
};

// TBB frees an arena only once a worker has visited it, which on a busy machine may be never. So
// Threads are never destroyed: those of a dropped model serve the next.
class Stock {
 public:
  std::shared_ptr<const Threads> lend(int size) {
    const std::lock_guard lock(mutex_);
    const auto is_free = [&](const auto& each) {
      return each->count == size && each.use_count() == 1;
    };
    const auto found = std::ranges::find_if(all_, is_free);
    return found != all_.end() ? *found : all_.emplace_back(std::make_shared<const Threads>(size));
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Threads>> all_;
};

}  // namespace

std::shared_ptr<const TenonThreads> make_threads(int wanted) {
  const int size = usable_threads(wanted);
  if (size == 1) return std::make_shared<const Threads>(1);
  watch_for_forks();
  static auto* const stock = new Stock;
  return stock->lend(size);
}

}  // namespace tenon::runtime
