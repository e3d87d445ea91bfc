// A region as a list of steps over buffers.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/team.h"
#include "backends/cpu/tensor.h"
#include "tenon/plugins/backend.h"

namespace tenon::cpu {

enum class Precision { kFloat32, kBfloat16, kInt8 };

// What all the regions of a model run with.
struct Engine {
  const Kernels& kernels;
  Team team;
  Precision precision;
};

// One call of a region.
struct Frame {
  int64_t operator()(Size size) const { return size.factor * variables[size.variable]; }

  template <class T = char>
  T* data(const Tensor& x) const {
    return reinterpret_cast<T*>(buffers[x.buffer] + (*this)(x.offset) * x.width());
  }

  // As many bytes as the step asked for, aligned to 64.
  template <class T = float>
  T* scratch(const Share& share) const {
    return reinterpret_cast<T*>(scratch_start + share.seat() * scratch_pitch);
  }

  const Kernels& kernels;
  const Team& team;
  const int64_t* variables;
  char* const* buffers;
  char* scratch_start;
  int64_t scratch_pitch;
};

using Step = std::function<void(const Frame&)>;

class Plan {
 public:
  Plan(std::shared_ptr<const Engine> engine, const plugins::Graph& graph);

  const Engine& engine() const { return *engine_; }

  Tensor input(int index, bool may_be_strided);
  // A temporary, by default in row-major order.
  Tensor allocate(DType dtype, const Shape& shape, const Axes& order = {});
  // A dense constant that the planner has made.
  Tensor constant(std::vector<float> elements, const Shape& shape);
  // Its first element, possibly unaligned, if it is a constant with a constant layout; or null.
  // Valid until `finish` returns.
  const char* constant_data(const Tensor& x) const;

  // The memory for an output.
  Tensor output(int index);
  // Has the steps write x straight into an output, if its layout allows.
  bool redirect(const Tensor& x, int output);

  // `uses` are all that the step reads or writes. `scratch` is bytes for each thread.
  void add(const std::vector<Tensor>& uses, Step step, Size scratch = 0);
  // Names the steps that follow in their errors.
  void label(std::string text) { label_ = std::move(text); }

  // Memory for packed weights, which lie in the order of their use, on huge pages. `finish` calls
  // `fill(data, part)` for each part, on any thread. Returns a buffer.
  int reserve_weights(int64_t parts, int64_t part_bytes, std::function<void(char*, int64_t)> fill);

  plugins::Region finish() &&;

  Sizes sizes;

 private:
  struct Buffer {
    enum class Home { kInput, kOutput, kWorkspace, kOwned, kWeights };
    Home home;
    int index = 0;  // Among the inputs, outputs, owned constants or packings.
    Size bytes = 0;
    const char* constant = nullptr;
    int first_use = -1, last_use = -1;
  };

  struct Packing {
    int64_t offset, parts, part_bytes;
    std::function<void(char*, int64_t)> fill;
  };

  struct Program;

  Tensor add_buffer(Buffer buffer, DType dtype, const Shape& shape, const Axes& order = {});
  std::shared_ptr<char> pack_weights() const;
  void lay_out_workspace(Program& program);

  std::shared_ptr<const Engine> engine_;
  const plugins::Graph& graph_;
  std::vector<Buffer> buffers_;
  std::vector<std::vector<float>> owned_;
  std::vector<Packing> packings_;
  int64_t weight_bytes_ = 0;
  std::vector<Step> steps_;
  std::vector<std::string> labels_;
  std::string label_;
  Size scratch_ = 0;
};

}  // namespace tenon::cpu
