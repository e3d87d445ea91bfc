#include "runtime/host/threads.h"

#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <thread>

#include "runtime/host/cpu_quota.h"
#include "runtime/tests/harness.h"
#include "tenon/plugins/threads.h"

namespace tenon::runtime::tests {
namespace {

namespace fs = std::filesystem;

// The threads that take part in a loop that is long enough for all to join.
size_t participants(const plugins::Threads& threads) {
  std::vector<std::thread::id> takers(200);
  threads.for_each(std::ssize(takers), 1'000'000, [&](int64_t task) {
    takers[task] = std::this_thread::get_id();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_EQ(std::ranges::count(takers, std::thread::id()), 0);
  return std::set(takers.begin(), takers.end()).size();
}

TEST(Threads, ShareALoopAndObeyAGlobalControlThatComesLater) {
  const auto lent = make_threads(2);
  const plugins::Threads threads(lent.get());
  EXPECT_EQ(participants(threads), threads.size());
  const tbb::global_control alone(tbb::global_control::max_allowed_parallelism, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(participants(threads), 1);
}

TEST(Threads, AreTheSameForAllBackendsOfAModel) {
  const Program negation = build([](Builder& b) { return Values{-input(b, "x", {2})}; });
  const Backends backends = compile(negation, "cpu")->backends();
  ASSERT_GT(backends.size(), 1);
  EXPECT_EQ(backends.front()->services().threads, backends.back()->services().threads);
}

std::optional<int> quota_given(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::path(testing::TempDir()) / "machine";
  fs::remove_all(root);
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return cpu_quota(root);
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheRootRoundedUp) {
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "0::/pod/app\n"},
                         {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
                         {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                         {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
}

TEST(CpuQuota, IsReadFromTheFirstVersionOfControlGroupsToo) {
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "5:memory:/x\n4:cpu,cpuacct:/docker/1\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuQuota, IsAbsentWhereNoneIsSet) {
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 1\n"}}),
            std::nullopt);
  EXPECT_EQ(quota_given({}), std::nullopt);
}

}  // namespace
}  // namespace tenon::runtime::tests
