// A region as a list of steps over buffers, while it is made.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/cpu/plan/schedule.h"

namespace tenon::cpu {

class Plan {
 public:
  Plan(std::shared_ptr<const Engine> engine, const plugins::Graph& graph);

  const Engine& engine() const { return *schedule_->engine; }
  const Kernels& kernels() const { return engine().kernels; }
  SizeTable& sizes() { return schedule_->sizes; }
  const std::vector<Step>& steps() const { return schedule_->steps; }

  View input(int index, bool may_be_strided);
  // A temporary, by default in row-major order.
  View allocate(DType dtype, const Shape& shape, const Axes& order = {});
  // A dense constant that the planner has made.
  View constant(std::vector<char> bytes, DType dtype, const Shape& shape);
  View constant(std::span<const float> elements, const Shape& shape);
  // Its first element, possibly unaligned, if it is a constant with a constant layout; or null.
  // Valid until `finish` returns.
  const char* constant_data(const View& x) const;

  // The memory for an output.
  View output(int index);
  // Has the steps write x straight into an output, if its dtype and its layout allow.
  bool redirect(const View& x, int output);

  // The steps that follow do the work of these nodes.
  void begin(std::vector<int> nodes) { nodes_ = std::move(nodes); }
  // `uses` are all that the step reads or writes. `scratch` is bytes for each thread.
  void add(std::string kind, const std::vector<View>& uses, StepKernel kernel, Size scratch = 0);

  // Memory for packed weights, which lie in the order of their use, on huge pages. `finish` calls
  // `fill(data, part)` for each part, on any thread. Returns a buffer.
  int reserve_weights(int64_t parts, int64_t part_bytes, std::function<void(char*, int64_t)> fill);

  plugins::Region finish() &&;

 private:
  struct Buffer {
    enum class Home { kInput, kOutput, kWorkspace, kOwned, kWeights };
    Home home;
    int index = 0;  // Among the inputs, outputs, owned constants or packings.
    Size bytes = 0;
    const char* constant = nullptr;
    bool is_used = false;
  };

  struct Packing {
    int64_t offset, parts, part_bytes;
    std::function<void(char*, int64_t)> fill;
  };

  View add_buffer(Buffer buffer, DType dtype, const Shape& shape, const Axes& order = {});
  std::string place_of_errors() const;
  std::shared_ptr<char> pack_weights() const;
  // The same, through the cache on disk if there is one.
  std::shared_ptr<char> cached_weights() const;
  void lay_out_workspace();

  const plugins::Graph& graph_;
  std::shared_ptr<Schedule> schedule_;
  std::vector<Buffer> buffers_;
  std::vector<std::vector<char>> owned_;
  std::vector<Packing> packings_;
  int64_t weight_bytes_ = 0;
  std::vector<int> nodes_;
  Size scratch_ = 0;
};

}  // namespace tenon::cpu
