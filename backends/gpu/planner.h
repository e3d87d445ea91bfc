// A plan while it is made: where tensors lie, and the steps so far.
#pragma once

#include <map>
#include <optional>

#include "backends/gpu/fusion.h"
#include "backends/gpu/plan.h"

namespace tenon::gpu {

class Planner {
 public:
  Planner(const Dataflow& flow, const Abilities& abilities);

  const Dataflow& flow;
  const Abilities& abilities;
  const planning::Fusion fusion;

  // Whether the tensor has a buffer of its own, and that buffer.
  bool is_stored(int tensor) const;
  View storage(int tensor);
  // The same, but also for a view of a stored tensor that strides can describe.
  std::optional<View> view(int tensor);

  // Workspace, which is kept from the first step that uses it to the last.
  int add_scratch(DType dtype, const Size& count);
  int fault_buffer();

  // The steps that follow do the work of these nodes, of which the last is their root.
  void begin(std::span<const int> nodes);
  // `definition` is all that follows a kernel's name. Equal ones are compiled once.
  void add_kernel(const std::string& definition, const Size& groups, std::vector<int> buffers,
                  const Sizes& sizes);
  void add_product(ProductStep step);
  void add_network_step(NetworkStep step);

  LaunchPlan finish() &&;

 private:
  int add_buffer(Buffer buffer);
  void record(std::vector<int> buffers, std::string kind);

  LaunchPlan plan_;
  std::vector<int> buffers_;  // For each tensor, or -1.
  int fault_buffer_ = -1;
  std::map<int, Size> scratch_;  // The bytes of each.
  planning::Step current_;
  std::map<std::string, int> kernels_;
};

// Runs of axes, as their ends in `from` and in `to`, that hold the same elements in both shapes.
std::vector<std::pair<size_t, size_t>> matching_runs(const Sizes& from, const Sizes& to);

// Each adds the steps of one root.
void plan_pointwise(Planner& planner, const Node& node);
void plan_parts(Planner& planner, const Node& node);
void plan_product(Planner& planner, const Node& matmul, const Node& root);
void plan_reduction(Planner& planner, const Node& node);
void plan_arg_extreme(Planner& planner, const Node& node);
void plan_softmax(Planner& planner, const Node& node);
void plan_norm(Planner& planner, const Node& node);
void plan_scan(Planner& planner, const Node& node);
void plan_argsort(Planner& planner, const Node& node);
void plan_top_k(Planner& planner, const Node& node);
void plan_library_conv(Planner& planner, const Node& node);
void plan_scatter(Planner& planner, const Node& node);
void plan_attention(Planner& planner, const Node& node);

// Whether a root of that operation can be planned.
bool has_plan(const Node& node);
bool has_block_format(std::string_view name);
// Why there is no kernel for an attention, or null if there is.
const char* decline_attention(const plugins::Graph& graph, const Node& node);

// A copy of a tensor in workspace, which is dense and of that dtype.
View plan_dense_copy(Planner& planner, int tensor, DType dtype, const Size& enabled);
// Gives an attention's rows to the vendor's library where that is of use, and says where it is.
Size plan_library_attention(Planner& planner, const Node& node, const Size& has_many_rows);

// Adds a kernel that computes every element of a tensor into a dense buffer of that dtype.
void plan_copy(Planner& planner, int tensor, DType dtype, int buffer, const Size& enabled = 1);

}  // namespace tenon::gpu
