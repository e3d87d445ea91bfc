#include "backends/cpu/plan/plan.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backends/planning/lifetimes.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kAlignment = 64, kHugePage = 2 << 20;
// Fewer are packed sooner than they are found.
constexpr int64_t kLeastCachedBytes = 256 << 10;
// Weights are packed in rounds, after which their file's pages are given back. Each round of a
// matrix that is stored by rows may read all of its pages again, so one matrix has few rounds.
constexpr int64_t kRoundBytes = 16 << 20, kMostRounds = 8;

std::shared_ptr<char> allocate_weights(int64_t bytes) {
  const int64_t alignment = bytes < kHugePage ? kAlignment : kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, bytes) != 0) throw std::bad_alloc();
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<char*>(data), free};
}

// The whole pages of a graph's mapped constants. All are given back together, since the system maps
// a page's neighbours along with it.
class MappedPages {
 public:
  explicit MappedPages(const plugins::Graph& graph) {
    if (!graph.offered) return;
    std::vector<Range> constants;
    for (const int input : graph.inputs) {
      const TenonTensorInfo& value = *graph.offered->values[input];
      if (!TENON_HAS(TenonTensorInfo, &value, is_mapped) || !value.is_mapped) continue;
      uintptr_t bytes = ffi::size_of(value.dtype);
      for (const TenonDim& size : std::span(value.shape, value.rank)) bytes *= size.value;
      const auto begin = reinterpret_cast<uintptr_t>(value.constant);
      if (bytes > 0) constants.push_back({begin, begin + bytes});
    }
    std::ranges::sort(constants, {}, &Range::begin);
    // A gap of less than a page holds no page of another mapping, so one call can cover it.
    for (const Range& next : constants) {
      if (ranges_.empty() || next.begin >= ranges_.back().end + page_) ranges_.push_back(next);
      ranges_.back().end = std::max(ranges_.back().end, next.end);
    }
  }

  void give_back() const {
    for (const auto [begin, end] : ranges_) {
      const uintptr_t first = (begin + page_ - 1) / page_ * page_, last = end / page_ * page_;
      if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
    }
  }

 private:
  struct Range {
    uintptr_t begin, end;
  };

  const uintptr_t page_ = sysconf(_SC_PAGESIZE);
  std::vector<Range> ranges_;
};

}  // namespace

Plan::Plan(std::shared_ptr<const Engine> engine, const plugins::Graph& graph)
    : graph_(graph), schedule_(std::make_shared<Schedule>()) {
  schedule_->engine = std::move(engine);
}

View Plan::add_buffer(Buffer buffer, DType dtype, const Shape& shape, const Axes& order) {
  buffers_.push_back(buffer);
  return {.dtype = dtype,
          .buffer = static_cast<int>(buffers_.size() - 1),
          .shape = shape,
          .strides = dense_strides(shape, order)};
}

View Plan::input(int index, bool may_be_strided) {
  const plugins::Value& value = graph_.values[graph_.inputs[index]];
  View x = add_buffer({.home = Buffer::Home::kInput,
                       .index = index,
                       .constant = static_cast<const char*>(value.constant)},
                      value.dtype, sizes().of(value.shape));
  if (!may_be_strided || value.constant) return x;
  for (int axis = 0; axis < x.rank(); ++axis) x.strides[axis] = sizes().input_stride(index, axis);
  return x;
}

View Plan::output(int index) {
  const plugins::Value& value = graph_.values[graph_.outputs[index]];
  return add_buffer({.home = Buffer::Home::kOutput, .index = index}, value.dtype,
                    sizes().of(value.shape));
}

View Plan::allocate(DType dtype, const Shape& shape, const Axes& order) {
  const Size bytes = product(shape) * static_cast<int64_t>(ffi::size_of(dtype));
  return add_buffer({.home = Buffer::Home::kWorkspace, .bytes = bytes}, dtype, shape, order);
}

View Plan::constant(std::vector<char> bytes, DType dtype, const Shape& shape) {
  owned_.push_back(std::move(bytes));
  return add_buffer({.home = Buffer::Home::kOwned,
                     .index = static_cast<int>(owned_.size() - 1),
                     .constant = owned_.back().data()},
                    dtype, shape);
}

View Plan::constant(std::span<const float> elements, const Shape& shape) {
  const auto* const bytes = reinterpret_cast<const char*>(elements.data());
  return constant(std::vector<char>(bytes, bytes + elements.size_bytes()), ffi::float32, shape);
}

const char* Plan::constant_data(const View& x) const {
  const char* const data = buffers_[x.buffer].constant;
  const bool is_fixed = x.offset.is_constant() &&
                        std::ranges::all_of(x.shape, &Size::is_constant) &&
                        std::ranges::all_of(x.strides, &Size::is_constant);
  return data && is_fixed ? data + fixed(x.offset) * x.width() : nullptr;
}

bool Plan::redirect(const View& x, int output) {
  Buffer& buffer = buffers_[x.buffer];
  if (buffer.home != Buffer::Home::kWorkspace || !x.is_whole || !x.is_dense()) return false;
  if (x.dtype != graph_.values[graph_.outputs[output]].dtype) return false;
  buffer.home = Buffer::Home::kOutput;
  buffer.index = output;
  return true;
}

// Of several nodes, only a division can fail.
std::string Plan::place_of_errors() const {
  const plugins::Node* blamed = &graph_.nodes[nodes_.back()];
  for (const int index : nodes_) {
    const plugins::Node& node = graph_.nodes[index];
    if (node.op == "div" || node.op == "rem") blamed = &node;
  }
  return "in " + blamed->op + (blamed->label.empty() ? "" : " \"" + blamed->label + "\"");
}

void Plan::add(std::string kind, const std::vector<View>& uses, StepKernel kernel, Size scratch) {
  Step step{.kind = std::move(kind), .nodes = nodes_};
  for (const View& x : uses) {
    buffers_[x.buffer].is_used = true;
    if (std::ranges::count(step.buffers, x.buffer) == 0) step.buffers.push_back(x.buffer);
  }
  schedule_->steps.push_back(std::move(step));
  schedule_->kernels.push_back(std::move(kernel));
  schedule_->places.push_back(place_of_errors());
  scratch_ = max(scratch_, scratch);
}

int Plan::reserve_weights(int64_t parts, int64_t part_bytes,
                          std::function<void(char*, int64_t)> fill) {
  const int index = static_cast<int>(packings_.size());
  packings_.push_back({weight_bytes_, parts, part_bytes, std::move(fill)});
  weight_bytes_ += round_up(parts * part_bytes, kAlignment);
  return add_buffer({.home = Buffer::Home::kWeights, .index = index}, ffi::uint8, {}).buffer;
}

std::shared_ptr<char> Plan::pack_weights() const {
  std::shared_ptr<char> weights = allocate_weights(weight_bytes_);
  const MappedPages mapped(graph_);
  int64_t bytes_since_drop = 0;
  for (const Packing& packing : packings_) {
    const int64_t rounds =
        std::clamp<int64_t>(packing.parts * packing.part_bytes / kRoundBytes, 1, kMostRounds);
    for (int64_t round = 0; round < rounds; ++round) {
      const int64_t first = packing.parts * round / rounds;
      const int64_t count = packing.parts * (round + 1) / rounds - first;
      char* const to = weights.get() + packing.offset + first * packing.part_bytes;
      engine().team.for_each(count, packing.part_bytes / 4, [&](int64_t i) {
        packing.fill(to + i * packing.part_bytes, first + i);
      });
      bytes_since_drop += count * packing.part_bytes;
      if (bytes_since_drop < kRoundBytes / 2) continue;
      mapped.give_back();
      bytes_since_drop = 0;
    }
  }
  return weights;
}

std::shared_ptr<char> Plan::cached_weights() const {
  if (weight_bytes_ == 0) return nullptr;
  const plugins::Cache& cache = engine().cache;
  if (!cache.is_enabled() || weight_bytes_ < kLeastCachedBytes) return pack_weights();

  const std::string precision = std::to_string(static_cast<int>(engine().precision));
  plugins::CacheKey key{.text = precision + " " + engine().features, .graph = &graph_};
  for (const Step& step : steps()) key.text += " " + step.kind;
  for (const Packing& packing : packings_)
    key.text += " " + std::to_string(packing.parts) + "x" + std::to_string(packing.part_bytes);

  std::span<const std::byte> mapped = cache.find(key);
  if (std::ssize(mapped) != weight_bytes_) {
    std::shared_ptr<char> own = pack_weights();
    mapped = cache.store(key, std::as_bytes(std::span(own.get(), weight_bytes_)));
    if (mapped.empty()) return own;
  }
  // The host owns the mapping, and no step writes to weights.
  return {std::shared_ptr<void>(), reinterpret_cast<char*>(const_cast<std::byte*>(mapped.data()))};
}

void Plan::lay_out_workspace() {
  std::map<int, Size> temporaries;
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    if (buffers_[i].home == Buffer::Home::kWorkspace) temporaries[i] = buffers_[i].bytes;
  }
  const Slots slots = assign_slots(temporaries, steps());

  schedule_->scratch_pitch = aligned(scratch_, kAlignment);
  Size end = schedule_->scratch_pitch * engine().team.size();
  Shape offsets;
  for (const Size bytes : slots.bytes) {
    offsets.push_back(end);
    end = end + aligned(bytes, kAlignment);
  }
  schedule_->workspace_bytes = end;
  for (const auto& [buffer, slot] : slots.holder) {
    schedule_->temporaries.push_back({buffer, offsets[slot]});
  }
}

plugins::Region Plan::finish() && {
  Schedule& schedule = *schedule_;
  schedule.weights = cached_weights();
  schedule.buffer_count = buffers_.size();
  lay_out_workspace();
  plugins::Region region{[done = schedule_](const plugins::Call& call) { done->run(call); }};
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    const Buffer& buffer = buffers_[i];
    switch (buffer.home) {
      case Buffer::Home::kInput:
        if (buffer.is_used) schedule.inputs.push_back({i, buffer.index});
        if (!buffer.is_used && buffer.constant) region.absorbed.push_back(buffer.index);
        break;
      case Buffer::Home::kOutput:
        schedule.outputs.push_back({i, buffer.index});
        break;
      case Buffer::Home::kOwned:
        if (!buffer.is_used) break;
        schedule.owned.push_back(std::move(owned_[buffer.index]));
        schedule.constants.push_back({i, schedule.owned.back().data()});
        break;
      case Buffer::Home::kWeights:
        schedule.constants.push_back({i, schedule.weights.get() + packings_[buffer.index].offset});
        break;
      case Buffer::Home::kWorkspace:
        break;
    }
  }
  return region;
}

}  // namespace tenon::cpu
