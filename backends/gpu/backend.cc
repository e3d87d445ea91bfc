#include "backends/gpu/backend.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "backends/gpu/planner.h"
#include "backends/gpu/scalars.h"
#include "backends/gpu/text.h"

namespace tenon::gpu {
namespace {

using plugins::Call;
using plugins::Error;

// Positions are 32-bit while every tensor is smaller than this, which leaves room to step past one.
constexpr int64_t kNarrowExtent = int64_t{1} << 30;

std::string objection(const plugins::Graph& graph, const Node& node, const Abilities& abilities) {
  if (node.op == "nonzero") return "the size of its result depends on data";
  if (!has_plan(node)) return "no kernel";
  for (const std::vector<int>* values : {&node.operands, &node.results}) {
    for (const int value : *values) {
      const DType dtype = graph.values[value].dtype;
      if (!has_kernels(dtype) || (dtype == ffi::float64 && !abilities.has_float64)) {
        return "no kernel for " + dtype.name();
      }
    }
  }
  const char* reason = is_attention(node) ? decline_attention(graph, node) : nullptr;
  return reason ? reason : "";
}

// Small slots grow by doubling, so that those after them seldom move as a decoder's mask grows.
uint64_t slot_bytes(int64_t needed) {
  constexpr uint64_t kAlignment = 256, kSmall = 1 << 20, kAbsurd = uint64_t{1} << 48;
  const uint64_t bytes = std::clamp<uint64_t>(needed, kAlignment, kAbsurd);
  return bytes < kSmall ? std::bit_ceil(bytes) : (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

class Region {
 public:
  Region(Device& device, Plan plan, std::vector<std::shared_ptr<void>> weights)
      : device_(device),
        plan_(std::move(plan)),
        weights_(std::move(weights)),
        narrow_(compile("int")) {}

  void run(const Call& call) {
    Stream& stream = call.queue<Stream>();
    plan_.sizes.evaluate(call, stream.sizes);
    locate_buffers(call, stream);
    Commands& commands = stream.commands;
    commands.order.clear();
    commands.dispatches.clear();
    commands.words.clear();
    commands.gemms.clear();
    for (const auto& step : plan_.steps)
      std::visit([&](const auto& each) { bind(each, stream); }, step);
    if (!commands.order.empty()) stream.queue->run(program(stream.sizes), commands);
  }

 private:
  std::shared_ptr<const Program> compile(const char* position_type) const {
    const std::string types = splice("typedef $0 idx;\ntypedef u$0 uidx;\n", position_type);
    return device_.compile(types + plan_.source, plan_.kernel_count);
  }

  const std::shared_ptr<const Program>& program(const std::vector<int64_t>& sizes) {
    const auto fits = [&](int i) { return sizes[i] < kNarrowExtent && sizes[i] > -kNarrowExtent; };
    if (std::ranges::all_of(plan_.extents, fits)) return narrow_;
    const std::lock_guard lock(mutex_);
    if (!wide_) wide_ = compile("long");
    return wide_;
  }

  void locate_buffers(const Call& call, Stream& stream) const {
    uint64_t total = 0;
    stream.slot_offsets.clear();
    for (const std::vector<int>& slot : plan_.slots) {
      int64_t needed = 0;
      for (const int bytes : slot) needed = std::max(needed, stream.sizes[bytes]);
      stream.slot_offsets.push_back(total);
      total += slot_bytes(needed);
    }
    const TenonPlace workspace = total ? call.workspace(total) : TenonPlace{};
    const auto locate = [&](const Buffer& buffer) -> TenonPlace {
      switch (buffer.kind) {
        case Buffer::Kind::kInput:
          return plugins::place_of(call.input(buffer.index));
        case Buffer::Kind::kOutput:
          return plugins::place_of(call.output(buffer.index));
        case Buffer::Kind::kScratch:
          return {workspace.data, workspace.offset + stream.slot_offsets[buffer.index]};
        case Buffer::Kind::kPacked:
          return {buffer.packed, 0};
        default:
          return {stream.queue->fault_buffer(), 0};
      }
    };
    stream.addresses.clear();
    for (const Buffer& buffer : plan_.buffers) {
      const TenonPlace place = locate(buffer);
      stream.addresses.push_back({place.data, place.offset});
    }
  }

  static void bind(const KernelStep& step, Stream& stream) {
    if (stream.sizes[step.groups] == 0) return;
    std::vector<uint64_t>& words = stream.commands.words;
    const uint32_t first = words.size();
    for (const int i : step.buffers)
      words.push_back(std::bit_cast<uint64_t>(stream.addresses[i].buffer));
    for (const int i : step.buffers) words.push_back(stream.addresses[i].offset);
    for (const int i : step.sizes) words.push_back(stream.sizes[i]);
    stream.commands.order.push_back(step.kernel);
    stream.commands.dispatches.push_back(
        {step.kernel, stream.sizes[step.groups], first, uint32_t(words.size() - first)});
  }

  static void bind(const ProductStep& step, Stream& stream) {
    const std::vector<int64_t>& sizes = stream.sizes;
    if (sizes[step.enabled] == 0) return;
    const auto address = [&](const ProductStep::Operand& operand) -> Address {
      if (operand.buffer < 0) return {};
      const Address& start = stream.addresses[operand.buffer];
      return {start.buffer, start.offset + sizes[operand.offset]};
    };
    const std::vector<int>&shape = step.result_shape, &a = step.a.strides, &b = step.b.strides;
    const size_t row = shape.size() - 2, column = row + 1;
    Product product{{},
                    sizes[shape[row]],
                    sizes[shape[column]],
                    sizes[step.depth],
                    sizes[a[row]],
                    sizes[a[column]],
                    sizes[b[row]],
                    sizes[b[column]]};
    for (size_t i = 0; i < row; ++i)
      product.batch.push_back({sizes[shape[i]], sizes[a[i]], sizes[b[i]]});
    const Gemm operands{.operand_dtype = step.operand_dtype,
                        .result_dtype = step.result_dtype,
                        .a = {address(step.a)},
                        .b = {address(step.b)},
                        .c = {address(step.result)},
                        .bias = address(step.bias),
                        .residual = address(step.residual)};
    Commands& commands = stream.commands;
    append_gemms(std::move(product), operands, commands.gemms);
    commands.order.resize(commands.dispatches.size() + commands.gemms.size(), Commands::kGemm);
  }

  Device& device_;
  const Plan plan_;
  const std::vector<std::shared_ptr<void>> weights_;
  const std::shared_ptr<const Program> narrow_;
  std::mutex mutex_;
  std::shared_ptr<const Program> wide_;
};

// The constants that were packed, or written into the source.
std::vector<int> unread_constants(const plugins::Graph& graph, const Plan& plan) {
  std::vector<bool> is_read(graph.inputs.size());
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::kInput) is_read[buffer.index] = true;
  }
  std::vector<int> unread;
  for (size_t i = 0; i < is_read.size(); ++i) {
    if (!is_read[i] && graph.values[graph.inputs[i]].constant) unread.push_back(i);
  }
  return unread;
}

}  // namespace

// One group, so that a region is as long as the host can make it.
void Backend::claim(const plugins::Graph& graph, std::span<plugins::Claim> claims) const {
  const Abilities abilities = device_->abilities();
  for (size_t i = 0; i < claims.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!node.available) continue;
    claims[i].reason = objection(graph, node, abilities);
    if (claims[i].reason.empty()) claims[i] = {0, strided_operands(node)};
  }
}

plugins::Region Backend::compile(const plugins::Graph& graph) {
  const Abilities abilities = device_->abilities();
  std::vector<std::shared_ptr<void>> weights;
  const Upload upload = [&](std::span<const char> bytes) {
    void* const buffer = allocate(bytes.size());
    weights.emplace_back(buffer, [device = device_.get()](void* kept) { device->release(kept); });
    if (!uploads_) uploads_ = device_->create_queue();
    uploads_->copy({sizeof(TenonCopy),
                    TENON_HOST_TO_DEVICE,
                    {buffer},
                    {const_cast<char*>(bytes.data())},
                    bytes.size(),
                    1,
                    bytes.size(),
                    bytes.size()});
    uploads_->wait();
    return buffer;
  };
  Dataflow flow(graph);
  lower(flow);
  pack_weights(flow, abilities, upload);
  Plan plan = make_plan(flow, abilities);
  std::vector<int> absorbed = unread_constants(graph, plan);
  const auto region = std::make_shared<Region>(*device_, std::move(plan), std::move(weights));
  return {[region](const Call& call) { region->run(call); }, std::move(absorbed)};
}

void Backend::wait(Stream& stream) {
  const Fault fault = stream.queue->wait();
  if (fault.kind == Fault::kZeroDivisor)
    throw Error("ValueError", "an integer was divided by zero");
  if (fault.kind == Fault::kIndex) {
    throw Error("IndexError", splice("the index $ is out of range for axis $ of size $",
                                     fault.index, fault.axis, fault.size));
  }
}

}  // namespace tenon::gpu
