// Times the steps of a run: the host's own, and those that regions report.
#pragma once

#include <chrono>
#include <map>
#include <tuple>

#include "runtime/execution/frame.h"
#include "runtime/execution/reports.h"

namespace tenon::runtime {

class Profiler {
 public:
  // The executor reports to it for as long as it lives.
  explicit Profiler(Executor& executor);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // Runs the step, and waits for the devices, so that its time is its own.
  void run(Frame& frame, const Step& step, const int64_t* sizes);

  RunProfile take() { return std::move(profile_); }

 private:
  using Nodes = std::vector<const compiler::Node*>;

  double now() const;
  void report(std::string_view kind, std::span<const int32_t> positions, double seconds);
  StepProfile& add_call(const std::string& kind, const Nodes& nodes, double seconds);
  void describe_values(StepProfile& step, const Frame& frame) const;

  Executor& executor_;
  const std::vector<int> use_counts_;  // For each value of the lowered program.
  const std::chrono::steady_clock::time_point begun_ = std::chrono::steady_clock::now();
  RunProfile profile_;
  std::map<std::tuple<const Step*, std::string, Nodes>, size_t> positions_;  // In `profile_.steps`.

  // Of the step that is running.
  const Step* step_ = nullptr;
  double next_start_ = 0;
  bool has_reported_ = false;
};

}  // namespace tenon::runtime
