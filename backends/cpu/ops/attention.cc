// Attention for a band of query rows at a time, so that its scores never leave the cache.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/ops/formats.h"
#include "backends/cpu/ops/pages.h"
#include "backends/cpu/ops/scoring.h"
#include "backends/cpu/ops/weights.h"
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/maps.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kBand = 24;
// With no more rows than this for a head of keys, as in decoding, they are not packed.
constexpr int64_t kFewQueries = 8;
// Keys whose values stay in the first-level cache together.
constexpr int64_t kKeysAtOnce = 128;
// No sum of values below this, with weights of at most 1, overflows.
constexpr float kTameValue = 1e28f;

struct AttentionStep {
  void operator()(const Frame& frame) const;
  Size scratch_bytes() const;

  View query;
  Sequences key, value;
  View result;
  Scoring scoring;
  const ProductFormat* format;  // For more than a few rows.
  MapKernel to_bfloat16;
};

// One thread's work. The heads that share a key are taken as further rows.
class Bands {
 public:
  Bands(const Frame& frame, const AttentionStep& step, float* scratch)
      : frame_(frame),
        kernels_(frame.kernels),
        step_(step),
        query_(frame, step.query),
        result_(frame, step.result),
        weigher_(frame, step.scoring),
        groups_(frame(step.key.shape[1])),
        sharing_(frame(step.query.shape[1]) / groups_),
        rows_(frame(step.query.shape[2])),
        capacity_(frame(step.key.shape[2])),
        depth_(frame(step.key.shape[3])),
        width_(frame(step.value.shape[3])),
        query_pitch_(round_up(depth_ + 1, 64)),
        pitch_(round_up(capacity_, 64) + 16),
        is_brief_(sharing_ * rows_ <= kFewQueries),
        format_(is_brief_ ? kFloats : *step.format),
        scores_(scratch),
        spare_rows_(scores_ + kBand * pitch_),
        queries_(spare_rows_ + 2 * pitch_),
        mixed_(queries_ + kBand * query_pitch_),
        packed_keys_(mixed_ + kBand * round_up(width_, 64)),
        packed_values_(packed_keys_ + query_pitch_ * pitch_),
        joined_keys_(packed_values_ + round_up(width_, 64) * pitch_) {}

  void run(int64_t pair, int64_t first) {
    if (pair != pair_) begin_pair(pair);
    count_ = std::min(kBand, sharing_ * rows_ - first);
    span_ = 0;
    for (int64_t i = 0; i < count_; ++i) {
      Row& row = band_[i];
      row.head = pair % groups_ * sharing_ + (first + i) / rows_;
      row.index = (first + i) % rows_;
      row.seen = weigher_.seen(row.index, keys_);
      span_ = std::max(span_, row.seen);
    }
    score();
    weigh();
    mix();
    if (is_brief_ && step_.value.counts && !cleans_values_ && !is_tame(mixed_, count_ * width_)) {
      cleans_values_ = true;
      mix();
    }
    for (int64_t i = 0; i < count_; ++i) {
      kernels_.scale(mixed_ + i * width_, band_[i].share,
                     floats(result_.at(batch_, band_[i].head, band_[i].index)), width_);
    }
  }

 private:
  struct Row {
    int64_t head, index;
    int64_t seen;  // The keys that causality leaves it.
    float share;   // What its mix of values is still to be multiplied by.
  };

  static bool is_dense_float32(const Sequences& x, Lines lines) {
    return x.elements.dtype == ffi::float32 && lines.column == sizeof(float);
  }
  bool is_tame(const float* values, int64_t count) const {
    return kernels_.fold(Fold::kMax, values, count) < kTameValue &&
           kernels_.fold(Fold::kMin, values, count) > -kTameValue;
  }
  int64_t words(int64_t count) const { return divide_up(count, format_.per_word); }
  int64_t panel_pitch(int64_t columns_left) const {
    return round_up(std::min(kernels_.panel, columns_left), kernels_.lanes);
  }

  void begin_pair(int64_t pair) {
    pair_ = pair;
    batch_ = pair / groups_;
    keys_ = weigher_.keys(batch_);
    own_keys_ = Sequence(frame_, step_.key, batch_, pair % groups_);
    own_values_ = Sequence(frame_, step_.value, batch_, pair % groups_);
    has_tame_values_ = !is_brief_;
    cleans_values_ = false;
    if (is_brief_) return;
    for (int64_t j = 0; j < keys_; j += kernels_.panel) {
      const int64_t count = std::min(kernels_.panel, keys_ - j);
      const Lines keys = evenly_spaced_keys(j, count);
      format_.pack(kernels_, {keys.data, keys.column, keys.row}, step_.key.elements.dtype, depth_,
                   count, packed_keys_ + j * words(depth_), panel_pitch(keys_ - j));
    }
    for (int64_t j = 0; j < width_; j += kernels_.panel) {
      float* const to = packed_values_ + j * words(keys_);
      const int64_t pitch = pack_values(0, keys_, j, to);
      bool are_tame = is_tame(to, keys_ * pitch);
      if (!are_tame && step_.value.counts) {
        clean_values(0, keys_, to, pitch);
        are_tame = is_tame(to, keys_ * pitch);
      }
      has_tame_values_ &= are_tame;
      if (&format_ == &kBfloats) kernels_.pair_rows(to, keys_, pitch, to);
    }
  }

  Lines evenly_spaced_keys(int64_t first, int64_t count) const {
    Lines keys = own_keys_.at(first);
    if (own_keys_.run_from(first) >= count) return keys;
    keys.data = reinterpret_cast<char*>(joined_keys_);
    for (int64_t done = 0, run = 0; done < count; done += run) {
      run = std::min(own_keys_.run_from(first + done), count - done);
      std::memcpy(keys.data + done * keys.row, own_keys_.at(first + done).data, run * keys.row);
    }
    return keys;
  }

  // As float32. Returns their pitch.
  int64_t pack_values(int64_t first, int64_t count, int64_t column, float* to) const {
    const int64_t pitch = panel_pitch(width_ - column);
    for (int64_t done = 0, run = 0; done < count; done += run) {
      run = std::min(own_values_.run_from(first + done), count - done);
      Lines from = own_values_.at(first + done);
      from.data += column * from.column;
      kFloats.pack(kernels_, from, step_.value.elements.dtype, run,
                   std::min(kernels_.panel, width_ - column), to + done * pitch, pitch);
    }
    return pitch;
  }

  void clean_values(int64_t first, int64_t count, float* packed, int64_t pitch) const {
    for (int64_t i = 0; i < count; ++i, packed += pitch) {
      if (own_values_.counts(first + i)) continue;
      std::replace_if(
          packed, packed + pitch, [](float x) { return !std::isfinite(x); }, 0.f);
    }
  }

  // Leaves a row of floats as the left operand of the format, where it lies.
  void make_left(float* row, int64_t count) const {
    if (&format_ != &kBfloats) return;
    row[count] = 0;
    const Lines lines[2] = {{reinterpret_cast<char*>(row), 0, 2},
                            {reinterpret_cast<char*>(row), 0, 4}};
    step_.to_bfloat16(lines, 1, round_up(count, 2));
  }

  void score() const {
    for (int64_t i = 0; i < count_; ++i) {
      float* const query = queries_ + i * query_pitch_;
      kernels_.scale(floats(query_.at(batch_, band_[i].head, band_[i].index)),
                     step_.scoring.early_scale(), query, depth_);
      make_left(query, depth_);
    }
    if (reads_in_place(step_.key, own_keys_, depth_)) return score_in_place();
    if (is_brief_) return score_few_rows();
    for (int64_t j = 0; j < span_; j += kernels_.panel) {
      (kernels_.*format_.multiply)({.rows = count_,
                                    .columns = std::min(kernels_.panel, span_ - j),
                                    .depth = words(depth_),
                                    .a = reinterpret_cast<char*>(queries_),
                                    .a_pitch = query_pitch_ * 4,
                                    .b = packed_keys_ + j * words(depth_),
                                    .b_pitch = panel_pitch(keys_ - j),
                                    .c = scores_ + j,
                                    .c_pitch = pitch_});
    }
  }

  // Whether a CacheProduct suits. One row of float32 would waste most of its work.
  bool reads_in_place(const Sequences& x, const Sequence& own, int64_t size) const {
    return is_brief_ && span_ > 0 && size % kernels_.lanes == 0 &&
           own.at(0).column == x.elements.width() &&
           (count_ > 1 || x.elements.dtype != ffi::float32);
  }

  // The run of positions from `first` on. After the last, it fetches `following`.
  CacheProduct cache_run(const Sequences& x, const Sequence& own, int64_t first,
                         const char* following) const {
    const int64_t count = std::min({kKeysAtOnce, span_ - first, own.run_from(first)});
    const Lines lines = own.at(first);
    return {.queries = count_,
            .positions = count,
            .size = frame_(x.shape[3]),
            .cache = lines.data,
            .cache_pitch = lines.row,
            .element = *element_of(x.elements.dtype),
            .upcoming = first + count < span_ ? own.at(first + count).data : following};
  }

  void score_in_place() const {
    for (int64_t first = 0; first < span_;) {
      CacheProduct job = cache_run(step_.key, own_keys_, first, own_values_.at(0).data);
      job.left = queries_;
      job.left_pitch = query_pitch_;
      job.result = scores_ + first;
      job.result_pitch = pitch_;
      kernels_.score_keys(job);
      first += job.positions;
    }
  }

  void mix_in_place() const {
    std::fill_n(mixed_, count_ * width_, 0.f);
    for (int64_t first = 0; first < span_;) {
      CacheProduct job = cache_run(step_.value, own_values_, first, own_values_.at(first).data);
      job.left = scores_ + first;
      job.left_pitch = pitch_;
      job.result = mixed_;
      job.result_pitch = width_;
      kernels_.mix_values(job);
      first += job.positions;
    }
  }

  void score_few_rows() const {
    for (int64_t first = 0, count = 0; first < span_; first += count) {
      count = std::min({kKeysAtOnce, span_ - first, own_keys_.run_from(first)});
      Lines keys = own_keys_.at(first);
      if (!is_dense_float32(step_.key, keys)) {
        const int64_t pitch = round_up(depth_, kernels_.lanes);
        kFloats.pack(kernels_, keys, step_.key.elements.dtype, count, depth_, packed_keys_, pitch);
        keys = {reinterpret_cast<char*>(packed_keys_), pitch * 4, 4};
      }
      for (int64_t i = 0; i < count_; ++i) {
        kernels_.dot_rows(queries_ + i * query_pitch_, floats(keys), keys.row / 4, count, depth_,
                          scores_ + i * pitch_ + first);
      }
    }
  }

  // Turns the scores into weights. With tame values, they are left to be normalised after the mix,
  // and the last keys are skipped if their weights are all zero. Other values must meet each
  // weight.
  void weigh() {
    int64_t reach = has_tame_values_ ? 0 : keys_;
    for (int64_t i = 0; i < count_; ++i) {
      Row& row = band_[i];
      float* const line = scores_ + i * pitch_;
      const std::optional<float> total =
          weigher_.exponentiate({batch_, row.head, row.index, row.seen}, line, spare_rows_, pitch_);
      if (!total) row.seen = 0;
      row.share = 1 / total.value_or(1);
      if (!has_tame_values_ && std::isfinite(row.share)) {
        kernels_.scale(line, std::exchange(row.share, 1), line, row.seen);
      }
      reach = std::max(reach, end_of_weights(line, row.seen, reach));
    }
    span_ = reach;
    for (int64_t i = 0; i < count_; ++i) {
      float* const line = scores_ + i * pitch_;
      std::fill(line + std::min(band_[i].seen, span_), line + span_, 0.f);
      make_left(line, span_);
    }
  }

  // At least as far as the last weight that is not zero, if that is past `known`.
  static int64_t end_of_weights(const float* line, int64_t count, int64_t known) {
    constexpr int64_t kAtOnce = 16;
    static constexpr float kZeros[kAtOnce] = {};
    while (count - kAtOnce >= known &&
           std::memcmp(line + count - kAtOnce, kZeros, sizeof kZeros) == 0) {
      count -= kAtOnce;
    }
    return count;
  }

  void mix() const {
    if (!cleans_values_ && reads_in_place(step_.value, own_values_, width_)) return mix_in_place();
    if (span_ == 0) std::fill_n(mixed_, count_ * width_, 0.f);
    for (int64_t k = 0, count = 0; k < span_; k += count) {
      count = std::min(kKeysAtOnce * format_.per_word, span_ - k);
      if (is_brief_) count = std::min(count, own_values_.run_from(k));
      for (int64_t j = 0; j < width_; j += kernels_.panel) {
        PanelProduct job{.rows = count_,
                         .columns = std::min(kernels_.panel, width_ - j),
                         .depth = words(count),
                         .a = reinterpret_cast<char*>(scores_ + words(k)),
                         .a_pitch = pitch_ * 4,
                         .c = mixed_ + j,
                         .c_pitch = width_,
                         .accumulates = k > 0};
        set_values(job, k, count, j);
        (kernels_.*format_.multiply)(job);
      }
    }
  }

  // Packed once for many rows. For a few, they are read where they lie if they can be.
  void set_values(PanelProduct& job, int64_t first, int64_t count, int64_t column) const {
    if (!is_brief_) {
      job.b_pitch = panel_pitch(width_ - column);
      job.b = packed_values_ + column * words(keys_) + words(first) * job.b_pitch;
      return;
    }
    const Lines values = own_values_.at(first);
    if (is_dense_float32(step_.value, values) && width_ % kernels_.lanes == 0 && !cleans_values_) {
      job.b_pitch = values.row / 4;
      job.b = floats(values) + column;
      if (first + count < span_) job.upcoming = floats(own_values_.at(first + count)) + column;
      return;
    }
    job.b_pitch = pack_values(first, count, column, packed_values_);
    job.b = packed_values_;
    if (cleans_values_) clean_values(first, count, packed_values_, job.b_pitch);
  }

  const Frame& frame_;
  const Kernels& kernels_;
  const AttentionStep& step_;
  const Heads query_, result_;
  const Weigher weigher_;
  const int64_t groups_, sharing_, rows_, capacity_, depth_, width_, query_pitch_;
  const int64_t pitch_;  // Of the scores: not a power of two, whose rows would evict each other.
  const bool is_brief_;
  const ProductFormat& format_;
  float* const scores_;
  float* const spare_rows_;
  float* const queries_;
  float* const mixed_;
  float* const packed_keys_;
  float* const packed_values_;
  float* const joined_keys_;  // One panel's, where they lie in several pages.

  // The item of the batch and the head of keys that it is working on.
  int64_t pair_ = -1, batch_ = 0, keys_ = 0;
  Sequence own_keys_, own_values_;
  bool has_tame_values_ = false;
  bool cleans_values_ = false;  // Some are not finite, so those that do not count are zeroed.

  Row band_[kBand];
  int64_t count_ = 0, span_ = 0;
};

Size AttentionStep::scratch_bytes() const {
  const Size pitch = aligned(key.shape[2], 64) + 16;
  const Size sides = aligned(key.shape[3] + 1, 64) + aligned(value.shape[3], 64);
  return (pitch * (sides + (kBand + 2)) + sides * kBand + key.shape[3] * kMaxPanel) * sizeof(float);
}

void AttentionStep::operator()(const Frame& frame) const {
  const int64_t groups = frame(key.shape[1]);
  if (groups == 0) return;
  key.check(frame);
  value.check(frame);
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
  Plan& plan = lowering.plan;
  const std::optional<Axes> wanted = lowering.wanted_order(node);
  const bool is_rounded = lowering.multiplies_in_bfloat16(lowering.graph.result(node).dtype);
  AttentionStep step{
      .query = lowering.staged(lowering.operand(node, 0), ffi::float32, 1),
      .key = sequences_of(lowering, node, 1),
      .value = sequences_of(lowering, node, 2),
      .result = lowering.allocate_result(node, ffi::float32,
                                         wanted && wanted->back() == 3 ? *wanted : Axes()),
      .scoring = Scoring(lowering, node, 3),
      .format = is_rounded ? &kBfloats : &kFloats,
      .to_bfloat16 = find_map(plan.kernels(), "convert", ffi::float32, ffi::bfloat16)->kernel};

  std::vector<View> uses = step.scoring.uses();
  uses.insert(uses.end(), {step.query, step.result});
  for (const Sequences* each : {&step.key, &step.value})
    std::ranges::copy(each->views(), std::back_inserter(uses));
  plan.add(std::string("attention ") + step.format->name, uses, step, step.scratch_bytes());
}

constexpr Operation kAttentionOperations[] = {
    {.name = "attention",
     .lower = lower_attention,
     .decline = unless_float,
     .strided_operands = 0b1110},
    {.name = "masked_attention",
     .lower = lower_attention,
     .decline = unless_float,
     .strided_operands = 0b11110},
};

}  // namespace

Operations attention_operations() { return kAttentionOperations; }

}  // namespace tenon::cpu
