// Attention for a band of query rows at a time, so that its scores never leave the cache.
#include <algorithm>

#include "backends/cpu/lowering.h"
#include "backends/cpu/walk.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kBand = 24;
// With no more rows than this for a head of keys, as in decoding, they are read where they lie.
constexpr int64_t kFewQueries = 6;

// One operand at the sizes of a call.
struct Heads {
  Heads() = default;
  Heads(const Frame& frame, const Tensor& x)
      : data(frame.data<float>(x)),
        batch(frame(x.strides[0])),
        head(frame(x.strides[1])),
        row(frame(x.strides[2])),
        column(x.has_unit_stride(3) ? 1 : frame(x.strides[3])) {}

  float* at(int64_t b, int64_t h, int64_t i = 0) const {
    return data + b * batch + h * head + i * row;
  }

  float* data = nullptr;
  int64_t batch = 0, head = 0, row = 0, column = 0;
};

struct Attention {
  void operator()(const Frame& frame) const;

  Tensor query, key, value, result;
  std::optional<Tensor> mask;
  float scale;
  bool is_causal;
};

// One thread's work. The heads that share a key are taken as further rows.
class Bands {
 public:
  Bands(const Frame& frame, const Attention& step, float* scratch)
      : kernels_(frame.kernels),
        step_(step),
        query_(frame, step.query),
        key_(frame, step.key),
        value_(frame, step.value),
        result_(frame, step.result),
        mask_(step.mask ? Heads(frame, *step.mask) : Heads()),
        groups_(frame(step.key.shape[1])),
        sharing_(frame(step.query.shape[1]) / groups_),
        rows_(frame(step.query.shape[2])),
        keys_(frame(step.key.shape[2])),
        depth_(frame(step.key.shape[3])),
        width_(frame(step.value.shape[3])),
        pitch_(round_up(keys_, kernels_.panel) + 16),
        is_brief_(sharing_ * rows_ <= kFewQueries),
        scores_(scratch),
        mask_row_(scores_ + kBand * pitch_),
        mixed_(mask_row_ + pitch_),
        packed_keys_(mixed_ + round_up(kBand * width_, 16)),
        packed_values_(packed_keys_ + depth_ * pitch_) {}

  static Size scratch_bytes(Sizes& sizes, const Attention& step) {
    const Size pitch = sizes.sum(sizes.round_up(step.key.shape[2], 64), 16),
               width = sizes.round_up(step.value.shape[3], 64);
    return sizes.sum(
               sizes.product(pitch, sizes.sum(sizes.sum(step.key.shape[3], width), kBand + 1)),
               width * kBand) *
           sizeof(float);
  }

  void run(int64_t pair, int64_t first) {
    const int64_t batch = pair / groups_, group = pair % groups_,
                  count = std::min(kBand, sharing_ * rows_ - first);
    const float *const keys = key_.at(batch, group), *const values = value_.at(batch, group);
    if (std::exchange(packed_pair_, pair) != pair) pack(keys, values);

    const float* queries[kBand];
    int64_t heads[kBand], rows[kBand], visible[kBand], span = 0;
    for (int64_t i = 0, head = group * sharing_ + first / rows_, row = first % rows_; i < count;
         ++i) {
      queries[i] = query_.at(batch, heads[i] = head, rows[i] = row);
      visible[i] = step_.is_causal ? std::clamp<int64_t>(row + 1 + keys_ - rows_, 0, keys_) : keys_;
      span = std::max(span, visible[i]);
      if (++row == rows_) row = 0, ++head;
    }
    score(queries, count, keys, span);
    float shares[kBand];
    for (int64_t i = 0; i < count; ++i) {
      float* const line = scores_ + i * pitch_;
      const float total = kernels_.exponentiate(
          line, step_.scale, mask_row(batch, heads[i], rows[i]), line, visible[i]);
      shares[i] = keys_ == 0 ? 0 : 1 / total;
      std::fill(line + visible[i], line + span, 0.f);
    }
    mix(count, values, span);
    for (int64_t i = 0; i < count; ++i)
      kernels_.scale(mixed_ + i * width_, shares[i], result_.at(batch, heads[i], rows[i]), width_);
  }

 private:
  bool reads_keys_in_place() const { return is_brief_ && key_.column == 1; }
  bool reads_values_in_place() const {
    return value_.column == 1 && width_ % kernels_.lanes == 0 &&
           (is_brief_ || value_.row == kernels_.panel);
  }

  void pack(const float* keys, const float* values) const {
    const int64_t panel = kernels_.panel;
    for (int64_t j = 0; j < keys_ && !reads_keys_in_place(); j += panel) {
      const int64_t count = std::min(panel, keys_ - j);
      kernels_.pack({keys + j * key_.row, key_.column, key_.row}, depth_, count,
                    packed_keys_ + j * depth_, round_up(count, kernels_.lanes));
    }
    for (int64_t j = 0; j < width_ && !reads_values_in_place(); j += panel) {
      const int64_t count = std::min(panel, width_ - j);
      kernels_.pack({values + j * value_.column, value_.row, value_.column}, keys_, count,
                    packed_values_ + j * keys_, round_up(count, kernels_.lanes));
    }
  }

  void score(const float* const* queries, int64_t count, const float* keys, int64_t span) const {
    if (reads_keys_in_place()) {
      for (int64_t i = 0; i < count; ++i)
        kernels_.dot_rows(queries[i], keys, key_.row, span, depth_, scores_ + i * pitch_);
      return;
    }
    for (int64_t j = 0; j < span; j += kernels_.panel) {
      const int64_t columns = std::min(kernels_.panel, keys_ - j);
      kernels_.multiply({.rows = count,
                         .columns = std::min(columns, span - j),
                         .depth = depth_,
                         .windows = queries,
                         .a_pitch = 1,
                         .b = packed_keys_ + j * depth_,
                         .b_pitch = round_up(columns, kernels_.lanes),
                         .c = scores_ + j,
                         .c_pitch = pitch_});
    }
  }

  const float* mask_row(int64_t batch, int64_t head, int64_t row) const {
    if (!step_.mask) return nullptr;
    const float* const line = mask_.at(batch, head, row);
    if (mask_.column == 1) return line;
    for (int64_t j = 0; j < keys_; ++j) mask_row_[j] = line[j * mask_.column];
    return mask_row_;
  }

  // In stretches of keys whose values stay in the first-level cache.
  void mix(int64_t count, const float* values, int64_t span) const {
    constexpr int64_t kStretch = 128;
    for (int64_t k = 0; k == 0 || k < span; k += kStretch) {
      for (int64_t j = 0; j < width_; j += kernels_.panel) {
        PanelProduct job{.rows = count,
                         .columns = std::min(kernels_.panel, width_ - j),
                         .depth = std::min(kStretch, span - k),
                         .a = scores_ + k,
                         .a_pitch = pitch_,
                         .c = mixed_ + j,
                         .c_pitch = width_,
                         .accumulates = k > 0};
        job.b_pitch = reads_values_in_place() ? value_.row : round_up(job.columns, kernels_.lanes);
        job.b =
            (reads_values_in_place() ? values + j : packed_values_ + j * keys_) + k * job.b_pitch;
        if (is_brief_) job.upcoming = job.b + kStretch * job.b_pitch;
        kernels_.multiply(job);
      }
    }
  }

  const Kernels& kernels_;
  const Attention& step_;
  const Heads query_, key_, value_, result_, mask_;
  const int64_t groups_, sharing_, rows_, keys_, depth_, width_;
  const int64_t pitch_;  // Of the scores: not a power of two, whose rows would evict each other.
  const bool is_brief_;
  float *const scores_, *const mask_row_, *const mixed_, *const packed_keys_, *const packed_values_;
  int64_t packed_pair_ = -1;
};

void Attention::operator()(const Frame& frame) const {
  const int64_t groups = frame(key.shape[1]);
  if (groups == 0) return;
  const int64_t rows = frame(query.shape[1]) / groups * frame(query.shape[2]),
                bands = divide_up(rows, kBand);
  const int64_t cost = 100 + (std::min(rows, kBand) + 8) * frame(key.shape[2]) *
                                 (frame(key.shape[3]) + frame(value.shape[3])) / 48;
  frame.team.run(frame(query.shape[0]) * groups * bands, cost, [&](Share& share) {
    Bands own(frame, *this, frame.scratch(share));
    for (int64_t task; share.take(task);) own.run(task / bands, task % bands * kBand);
  });
}

void lower_attention(Lowering& lowering, const Node& node) {
  const Tensor& query = lowering.operand(node, 0);
  const std::optional<Axes> wanted = lowering.wanted_order(node);
  Attention step{
      .query = query.has_unit_stride(3) ? query : copied(lowering.plan, query),
      .key = lowering.operand(node, 1),
      .value = lowering.operand(node, 2),
      .result = lowering.allocate_result(node, wanted && wanted->back() == 3 ? *wanted : Axes()),
      .scale = static_cast<float>(node.real("scale")),
      .is_causal = node.integer("causal") != 0};
  std::vector<Tensor> uses = {step.query, step.key, step.value, step.result};
  if (node.operands.size() > 3) {
    step.mask = broadcast(lowering.sizes, lowering.operand(node, 3),
                          {query.shape[0], query.shape[1], query.shape[2], step.key.shape[2]});
    uses.push_back(*step.mask);
  }
  lowering.plan.add(uses, step, Bands::scratch_bytes(lowering.sizes, step));
}

constexpr Operation kAttentionOperations[] = {
    {"attention", lower_attention, unless_float32, 0b1110}};

}  // namespace

Operations attention_operations() { return kAttentionOperations; }

}  // namespace tenon::cpu
