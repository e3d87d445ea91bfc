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

void wait_for(Stream& stream) {
  const Fault fault = stream.queue->wait();
  if (fault.kind == Fault::kZeroDivisor)
    throw Error("ValueError", "an integer was divided by zero");
  if (fault.kind == Fault::kIndex) {
    throw Error("IndexError", splice("the index $ is out of range for axis $ of size $",
                                     fault.index, fault.axis, fault.size));
  }
}

class Region {
 public:
  Region(Device& device, LaunchPlan plan, std::vector<std::shared_ptr<void>> weights)
      : device_(device),
        plan_(std::move(plan)),
        weights_(std::move(weights)),
        narrow_(compile("int")) {}

  void run(const Call& call) {
    Stream& stream = call.queue<Stream>();
    stream.sizes.resize(plan_.sizes->count());
    plan_.sizes->evaluate(call, stream.sizes.data());
    locate_buffers(call, stream);
    if (!call.is_profiling()) {
      call.poll();
      return submit(plan_.launches, stream);
    }
    // A step can be timed only if the device has nothing else to do.
    wait_for(stream);
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      call.step(plan_.steps[i].kind.c_str(), plan_.steps[i].nodes, [&] {
        submit(std::span(plan_.launches).subspan(i, 1), stream);
        wait_for(stream);
      });
    }
  }

 private:
  void submit(std::span<const Launch> launches, Stream& stream) {
    Commands& commands = stream.commands;
    commands.order.clear();
    commands.dispatches.clear();
    commands.words.clear();
    commands.gemms.clear();
    commands.network_calls.clear();
    for (const auto& launch : launches) {
      std::visit([&](const auto& each) { bind(each, stream); }, launch);
    }
    if (!commands.order.empty()) stream.queue->run(program(stream.sizes), commands);
  }

  std::shared_ptr<const Program> compile(const char* position_type) const {
    const std::string types = splice("typedef $0 idx;\ntypedef u$0 uidx;\n", position_type);
    return device_.compile(types + plan_.source, plan_.kernel_count);
  }

  const std::shared_ptr<const Program>& program(const std::vector<int64_t>& sizes) {
    const auto fits = [&](Size extent) {
      return std::abs(extent.checked_at(sizes.data())) < kNarrowExtent;
    };
    if (std::ranges::all_of(plan_.extents, fits)) return narrow_;
    const std::lock_guard lock(mutex_);
    if (!wide_) wide_ = compile("long");
    return wide_;
  }

  void locate_buffers(const Call& call, Stream& stream) const {
    uint64_t total = 0;
    stream.slot_offsets.clear();
    for (const Size bytes : plan_.slots) {
      stream.slot_offsets.push_back(total);
      total += slot_bytes(bytes.checked_at(stream.sizes.data()));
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
    const int64_t groups = step.groups.at(stream.sizes.data());
    if (groups == 0) return;
    std::vector<uint64_t>& words = stream.commands.words;
    const uint32_t first = words.size();
    for (const int i : step.buffers)
      words.push_back(std::bit_cast<uint64_t>(stream.addresses[i].buffer));
    for (const int i : step.buffers) words.push_back(stream.addresses[i].offset);
    for (const Size size : step.sizes) words.push_back(size.at(stream.sizes.data()));
    stream.commands.order.push_back(step.kernel);
    stream.commands.dispatches.push_back(
        {step.kernel, groups, first, uint32_t(words.size() - first)});
  }

  static void bind(const ProductStep& step, Stream& stream) {
    const auto value = [&](Size size) { return size.at(stream.sizes.data()); };
    if (value(step.enabled) == 0) return;
    const auto address = [&](const ProductStep::Operand& operand) -> Address {
      if (operand.buffer < 0) return {};
      const Address& start = stream.addresses[operand.buffer];
      return {start.buffer, start.offset + value(operand.offset)};
    };
    const Sizes &shape = step.result_shape, &a = step.a.strides, &b = step.b.strides;
    const size_t row = shape.size() - 2, column = row + 1;
    Product product{{},
                    value(shape[row]),
                    value(shape[column]),
                    value(step.depth),
                    value(a[row]),
                    value(a[column]),
                    value(b[row]),
                    value(b[column])};
    for (size_t i = 0; i < row; ++i)
      product.batch.push_back({value(shape[i]), value(a[i]), value(b[i])});
    const Gemm operands{.operand_dtype = step.operand_dtype,
                        .result_dtype = step.result_dtype,
                        .a = {address(step.a)},
                        .b = {address(step.b)},
                        .c = {address(step.result)},
                        .bias = address(step.bias),
                        .residual = address(step.residual)};
    Commands& commands = stream.commands;
    const size_t before = commands.gemms.size();
    append_gemms(std::move(product), operands, commands.gemms);
    commands.order.insert(commands.order.end(), commands.gemms.size() - before, Commands::kGemm);
  }

  static void bind(const NetworkStep& step, Stream& stream) {
    const auto value = [&](Size size) { return size.at(stream.sizes.data()); };
    if (value(step.enabled) == 0) return;
    NetworkCall& call = stream.commands.network_calls.emplace_back(step.call);
    for (const View& x : step.tensors) {
      NetworkCall::Operand& tensor =
          call.tensors.emplace_back(NetworkCall::Operand{stream.addresses[x.buffer]});
      tensor.address.offset += value(x.offset) * x.width();
      std::ranges::transform(x.shape, tensor.shape.begin(), value);
      std::ranges::transform(x.strides, tensor.strides.begin(), value);
    }
    std::ranges::transform(step.low, std::back_inserter(call.low), value);
    std::ranges::transform(step.high, std::back_inserter(call.high), value);
    stream.commands.order.push_back(Commands::kNetwork);
  }

  Device& device_;
  const LaunchPlan plan_;
  const std::vector<std::shared_ptr<void>> weights_;
  const std::shared_ptr<const Program> narrow_;
  std::mutex mutex_;
  std::shared_ptr<const Program> wide_;
};

// The constants that were packed, or written into the source.
std::vector<int> unread_constants(const plugins::Graph& graph, const LaunchPlan& plan) {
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
  // After a failure this goes first, and so finishes its work while the buffers are still there.
  std::unique_ptr<Queue> uploads = std::move(uploads_);
  const Upload upload = [&](std::span<const char> bytes) {
    void* const buffer = allocate(bytes.size());
    weights.emplace_back(buffer, [device = device_.get()](void* kept) { device->release(kept); });
    if (!uploads) uploads = device_->create_queue();
    uploads->copy({sizeof(TenonCopy),
                   TENON_HOST_TO_DEVICE,
                   {buffer},
                   {const_cast<char*>(bytes.data())},
                   bytes.size(),
                   1,
                   bytes.size(),
                   bytes.size()});
    uploads->wait();
    return buffer;
  };
  Dataflow flow(graph);
  lower(flow, abilities);
  pack_weights(flow, abilities, upload);
  uploads_ = std::move(uploads);
  LaunchPlan plan = make_plan(flow, abilities);
  std::vector<int> absorbed = unread_constants(graph, plan);
  const auto region = std::make_shared<Region>(*device_, std::move(plan), std::move(weights));
  return {[region](const Call& call) { region->run(call); }, std::move(absorbed)};
}

void Backend::wait(Stream& stream) { wait_for(stream); }

}  // namespace tenon::gpu
