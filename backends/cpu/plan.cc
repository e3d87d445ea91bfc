#include "backends/cpu/plan.h"

#include <alloca.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace tenon::cpu {
namespace {

constexpr int64_t kAlignment = 64, kHugePage = 2 << 20;

std::shared_ptr<char> allocate_weights(int64_t bytes) {
  const int64_t alignment = bytes < kHugePage ? kAlignment : kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, bytes) != 0) throw std::bad_alloc();
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<char*>(data), free};
}

}  // namespace

struct Plan::Program {
  struct Binding {
    int buffer, index;
  };
  struct Placement {
    int buffer;
    Size offset;
  };

  void run(const plugins::Call& call) const {
    const size_t words = sizes.count() + buffer_count;
    const std::unique_ptr<int64_t[]> spill(words > 4096 ? new int64_t[words] : nullptr);
    auto* const variables =
        spill ? spill.get() : static_cast<int64_t*>(alloca(words * sizeof(int64_t)));
    auto** const buffers = reinterpret_cast<char**>(variables + sizes.count());
    sizes.evaluate(call, variables);

    Frame frame{engine->kernels, engine->team, variables, buffers};
    for (const auto [buffer, index] : inputs)
      buffers[buffer] = static_cast<char*>(call.input(index).data());
    for (const auto [buffer, index] : outputs)
      buffers[buffer] = static_cast<char*>(call.output(index).data());
    for (const auto& [buffer, data] : fixed) buffers[buffer] = data;
    if (const int64_t bytes =
            checked_product(workspace_bytes.factor, variables[workspace_bytes.variable]))
      frame.scratch_start = static_cast<char*>(call.host_workspace(bytes));
    frame.scratch_pitch = frame(scratch_pitch);
    for (const auto& [buffer, offset] : temporaries)
      buffers[buffer] = frame.scratch_start + frame(offset);

    auto step = steps.begin();
    try {
      for (; step != steps.end(); ++step) (*step)(frame);
    } catch (const ffi::Error& error) {
      throw error.within(labels[step - steps.begin()]);
    }
  }

  std::shared_ptr<const Engine> engine;
  Sizes sizes;
  size_t buffer_count = 0;
  std::vector<Binding> inputs, outputs;
  std::vector<std::pair<int, char*>> fixed;
  std::vector<Placement> temporaries;
  Size scratch_pitch, workspace_bytes;
  std::vector<Step> steps;
  std::vector<std::string> labels;
  std::shared_ptr<char> weights;
  std::vector<std::vector<float>> owned;
};

Plan::Plan(std::shared_ptr<const Engine> engine, const plugins::Graph& graph)
    : engine_(std::move(engine)), graph_(graph) {}

Tensor Plan::add_buffer(Buffer buffer, DType dtype, const Shape& shape, const Axes& order) {
  buffers_.push_back(buffer);
  return {
      dtype, static_cast<int>(buffers_.size() - 1), shape,
      strides_for(sizes, shape, order.empty() ? row_major(static_cast<int>(shape.size())) : order)};
}

Tensor Plan::input(int index, bool may_be_strided) {
  const plugins::Value& value = graph_.values[graph_.inputs[index]];
  Tensor x = add_buffer({Buffer::Home::kInput, index, 0, static_cast<const char*>(value.constant)},
                        value.dtype, sizes.of(value.shape));
  if (!may_be_strided || value.constant) return x;
  for (int axis = 0; axis < x.rank(); ++axis) x.strides[axis] = sizes.input_stride(index, axis);
  return x;
}

Tensor Plan::output(int index) {
  const plugins::Value& value = graph_.values[graph_.outputs[index]];
  return add_buffer({Buffer::Home::kOutput, index}, value.dtype, sizes.of(value.shape));
}

Tensor Plan::allocate(DType dtype, const Shape& shape, const Axes& order) {
  const Size bytes = sizes.product(shape) * static_cast<int64_t>(ffi::size_of(dtype));
  return add_buffer({Buffer::Home::kWorkspace, 0, bytes}, dtype, shape, order);
}

Tensor Plan::constant(std::vector<float> elements, const Shape& shape) {
  const auto* const data =
      reinterpret_cast<const char*>(owned_.emplace_back(std::move(elements)).data());
  return add_buffer({Buffer::Home::kOwned, static_cast<int>(owned_.size() - 1), 0, data},
                    ffi::float32, shape);
}

const char* Plan::constant_data(const Tensor& x) const {
  const char* const data = buffers_[x.buffer].constant;
  const bool is_fixed = x.offset.is_constant() &&
                        std::ranges::all_of(x.shape, &Size::is_constant) &&
                        std::ranges::all_of(x.strides, &Size::is_constant);
  return data && is_fixed ? data + x.offset.factor * x.width() : nullptr;
}

bool Plan::redirect(const Tensor& x, int output) {
  Buffer& buffer = buffers_[x.buffer];
  if (buffer.home != Buffer::Home::kWorkspace || !x.is_whole || !is_dense(sizes, x)) return false;
  buffer.home = Buffer::Home::kOutput;
  buffer.index = output;
  return true;
}

void Plan::add(const std::vector<Tensor>& uses, Step step, Size scratch) {
  for (const Tensor& x : uses) {
    Buffer& buffer = buffers_[x.buffer];
    buffer.last_use = static_cast<int>(steps_.size());
    if (buffer.first_use < 0) buffer.first_use = buffer.last_use;
  }
  steps_.push_back(std::move(step));
  labels_.push_back(label_);
  scratch_ = sizes.max(scratch_, scratch);
}

int Plan::reserve_weights(int64_t parts, int64_t part_bytes,
                          std::function<void(char*, int64_t)> fill) {
  packings_.push_back({weight_bytes_, parts, part_bytes, std::move(fill)});
  weight_bytes_ += round_up(parts * part_bytes, kAlignment);
  return add_buffer({Buffer::Home::kWeights, static_cast<int>(packings_.size() - 1)}, ffi::uint8,
                    {})
      .buffer;
}

std::shared_ptr<char> Plan::pack_weights() const {
  if (weight_bytes_ == 0) return nullptr;
  std::shared_ptr<char> weights = allocate_weights(weight_bytes_);
  for (const Packing& packing : packings_) {
    engine_->team.for_each(packing.parts, packing.part_bytes / 4, [&](int64_t part) {
      packing.fill(weights.get() + packing.offset + part * packing.part_bytes, part);
    });
  }
  return weights;
}

// Temporaries whose lives do not overlap share a slot, which is as large as the largest of them.
void Plan::lay_out_workspace(Program& program) {
  std::vector<std::vector<int>> born(steps_.size()), dying(steps_.size());
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    if (buffers_[i].home != Buffer::Home::kWorkspace || buffers_[i].first_use < 0) continue;
    born[buffers_[i].first_use].push_back(i);
    dying[buffers_[i].last_use].push_back(i);
  }
  std::vector<Size> slots;
  std::vector<int> vacant, slot_of(buffers_.size());
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (const int i : born[step]) {
      const Size bytes = buffers_[i].bytes;
      // The nearest in size, and of those the last to be vacated, which is still in the cache.
      const auto best = std::ranges::min_element(vacant.rbegin(), vacant.rend(), {}, [&](int slot) {
        return std::abs(sizes.guess(slots[slot]) - sizes.guess(bytes));
      });
      if (best == vacant.rend()) {
        slot_of[i] = static_cast<int>(slots.size());
        slots.push_back(bytes);
      } else {
        slot_of[i] = *best;
        slots[*best] = sizes.max(slots[*best], bytes);
        vacant.erase(std::next(best).base());
      }
    }
    for (const int i : dying[step]) vacant.push_back(slot_of[i]);
  }

  program.scratch_pitch = sizes.round_up(scratch_, kAlignment);
  program.workspace_bytes = program.scratch_pitch * engine_->team.size();
  std::vector<Size> offsets;
  for (const Size bytes : slots) {
    offsets.push_back(program.workspace_bytes);
    program.workspace_bytes = sizes.sum(program.workspace_bytes, sizes.round_up(bytes, kAlignment));
  }
  for (const std::vector<int>& buffers : born) {
    for (const int i : buffers) program.temporaries.push_back({i, offsets[slot_of[i]]});
  }
}

plugins::Region Plan::finish() && {
  const auto program = std::make_shared<Program>();
  program->weights = pack_weights();
  lay_out_workspace(*program);
  plugins::Region region{[program](const plugins::Call& call) { program->run(call); }};
  for (int i = 0; i < std::ssize(buffers_); ++i) {
    const Buffer& buffer = buffers_[i];
    const bool is_used = buffer.first_use >= 0;
    switch (buffer.home) {
      case Buffer::Home::kInput:
        if (is_used) program->inputs.push_back({i, buffer.index});
        if (!is_used && buffer.constant) region.absorbed.push_back(buffer.index);
        break;
      case Buffer::Home::kOutput:
        program->outputs.push_back({i, buffer.index});
        break;
      case Buffer::Home::kOwned:
        if (!is_used) break;
        program->owned.push_back(std::move(owned_[buffer.index]));
        program->fixed.emplace_back(i, reinterpret_cast<char*>(program->owned.back().data()));
        break;
      case Buffer::Home::kWeights:
        program->fixed.emplace_back(i, program->weights.get() + packings_[buffer.index].offset);
        break;
      case Buffer::Home::kWorkspace:
        break;
    }
  }
  program->engine = std::move(engine_);
  program->sizes = std::move(sizes);
  program->buffer_count = buffers_.size();
  program->steps = std::move(steps_);
  program->labels = std::move(labels_);
  return region;
}

}  // namespace tenon::cpu
