// Attention in one pass over the keys, with a running maximum, so that no scores are stored.
#include <cmath>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {
namespace {

// A tile of keys must fit in the 32 KiB of shared memory that every device has.
constexpr int64_t kMaxHeadSize = 128;
constexpr int64_t kFewQueries = 4;

// The code sees `batch`, `head`, `key_head`, `rows`, `columns` and the type `real`.
class Attention {
 public:
  Attention(Planner& planner, const Node& node)
      : planner_(planner),
        node_(node),
        query_(planner.flow.operand(node, 0).shape),
        key_(planner.flow.operand(node, 1).shape),
        dtype_(planner.flow.result(node).dtype),
        depth_(*query_[3].constant()),
        breadth_(*planner.flow.operand(node, 2).shape[3].constant()) {}

  void plan() {
    if (planner_.flow.result(node_).count() == 0) return;
    const Size has_few_rows = at_most(query_[2], kFewQueries);
    plan_by_row(has_few_rows);
    plan_by_tile(1 - has_few_rows - plan_library_attention(planner_, node_, 1 - has_few_rows));
  }

 private:
  // Returns the position among the `parts` of a head.
  std::string begin(Kernel& kernel, const Size& parts) {
    const Names axes = kernel.unravel("task", {query_[0], query_[1], parts}).axes;
    kernel.code(R"(typedef $ real;
                   const idx batch = $, head = $, key_head = head / $, rows = $, capacity = $;)",
                wide_type(dtype_), axes[0], axes[1], kernel.size(ceil_div(query_[1], key_[1])),
                kernel.size(query_[2]), kernel.size(key_[2]));
    const std::string length =
        node_.operands.size() > 5 ? kernel.element(node_.operands[5], Names{"batch"}) : "capacity";
    kernel.code("const idx columns = $0 < 0 ? 0 : $0 > capacity ? capacity : $0;", length);
    return axes[2];
  }

  std::string read(Kernel& kernel, int operand, const char* row, const char* column) {
    const Names axes{"batch", operand == 0 ? "head" : "key_head", row, column};
    return widen(dtype_, kernel.element(node_.operands[operand], axes));
  }

  // The number of columns that a row sees.
  std::string visible(const std::string& row) const {
    return node_.integer("causal") ? splice("($ + 1 + columns - rows)", row) : "columns";
  }

  // As in the decomposition, a scale that shrinks goes into the query and one that grows comes
  // last.
  bool scales_query() const { return std::abs(node_.real("scale")) < 1; }
  std::string scale_if(bool is_due) const {
    return real_literal(dtype_, is_due ? node_.real("scale") : 1);
  }
  std::string read_query(Kernel& kernel) {
    return splice("$ * $", read(kernel, 0, "row", "feature"), scale_if(scales_query()));
  }

  Index mask_index(Kernel& kernel, int operand) {
    const Sizes shape{query_[0], query_[1], query_[2], key_[2]};
    return kernel.unbroadcast(kernel.ravel({"batch", "head", "row", "column"}, shape), shape,
                              planner_.flow.operand(node_, operand).shape);
  }

  // Turns the dot product in `score` into the score of `row` and `column`.
  void scale_and_mask(Kernel& kernel, const char* score) {
    kernel.code("if (column < $) {\n$ *= $;", visible("row"), score, scale_if(!scales_query()));
    if (node_.operands.size() > 4) {
      kernel.code("if (!$) $ = 0;", kernel.element(node_.operands[4], mask_index(kernel, 4)),
                  score);
    }
    if (node_.operands.size() > 3) {
      kernel.code("$ += $;", score, kernel.wide_element(node_.operands[3], mask_index(kernel, 3)));
    }
    kernel.code("} else {\n$ = -INFINITY;\n}", score);
  }

  // The sum of a row's weights is zero only if each of its scores is -infinity.
  std::string gives_zeros(const char* sum) const {
    const std::string guard = node_.find("guard") ? node_.text("guard") : "none";
    if (guard == "none") return "capacity == 0";
    return splice(guard == "empty" ? "$ == 0" : "!($ > 0)", sum);
  }

  void write(Kernel& kernel, const char* feature, const char* mixed, const char* sum) {
    const bool heads_last = node_.find("heads_last");
    const Names axes{"batch", heads_last ? "row" : "head", heads_last ? "head" : "row", feature};
    kernel.code("$ = $;", kernel.at(planner_.storage(node_.results[0]), dtype_, axes),
                narrow(dtype_, splice("$ ? 0 : $ / $", gives_zeros(sum), mixed, sum)));
  }

  // For decoding. A group has one row. Its teams each take some of the keys, and merge at the end.
  void plan_by_row(const Size& enabled) {
    constexpr int kLanes = 8, kTeams = kGroupSize / kLanes;
    const int keys = std::max(depth_, breadth_) > 64 ? 2 : 4;
    const int64_t depths = (depth_ + kLanes - 1) / kLanes,
                  breadths = (breadth_ + kLanes - 1) / kLanes;
    Kernel kernel(planner_, product(part(query_, 0, 3)), kGroupSize);
    kernel.share(wide_type(dtype_), "peaks", kTeams);
    kernel.share(wide_type(dtype_), "sums", kTeams);
    kernel.share(wide_type(dtype_), "mixes", kTeams * breadth_);
    kernel.code("const idx row = $;", begin(kernel, query_[2]));
    const auto for_each_feature = [&](int64_t size) {
      kernel.code(R"(#pragma unroll
                     for (int j = 0; j < $0; ++j) {
                       const idx feature = j * $1 + member;
                       if (feature >= $2) continue;)",
                  (size + kLanes - 1) / kLanes, kLanes, size);
    };
    const auto for_each_key = [&] {
      kernel.code(R"(#pragma unroll
                     for (int k = 0; k < $0; ++k) {
                       const idx column = first + k * $1 + squad, safe = MIN(column, seen - 1);)",
                  keys, kTeams);
    };
    kernel.code(R"(const idx member = lane % $0, squad = lane / $0, seen = $1;
                   real query[$2], mix[$3] = {0}, peak = -INFINITY, sum = 0;)",
                kLanes, visible("row"), depths, breadths);
    for_each_feature(depth_);
    kernel.code("query[j] = $;\n}", read_query(kernel));

    // All of a turn's loads come before anything waits for one.
    kernel.code(R"(for (idx first = 0; first < seen; first += $0 * $1) {
                     real score[$0] = {0}, value[$0][$2], next = peak;)",
                keys, kTeams, breadths);
    for_each_key();
    for_each_feature(depth_);
    kernel.code("score[k] += query[j] * $;\n}", read(kernel, 1, "safe", "feature"));
    for_each_feature(breadth_);
    kernel.code("value[k][j] = $;\n}\n}", read(kernel, 2, "safe", "feature"));
    for (int k = 0; k < keys; ++k) kernel.reduce(splice("score[$]", k), "real", "ADD", kLanes);
    for_each_key();
    scale_and_mask(kernel, "score[k]");
    kernel.code(R"(next = fmax(next, score[k]);
                   }
                   const real base = next == -INFINITY ? 0 : next, decay = exp(peak - base);
                   peak = next;
                   sum *= decay;)");
    for_each_feature(breadth_);
    kernel.code("mix[j] *= decay;\n}");
    for_each_key();
    kernel.code("const real weight = exp(score[k] - base);\nsum += weight;");
    for_each_feature(breadth_);
    kernel.code("if (column < seen) mix[j] += weight * value[k][j];\n}\n}\n}");

    kernel.code(R"(if (member == 0) peaks[squad] = peak;
                   BARRIER();
                   real top = -INFINITY;
                   for (int i = 0; i < $; ++i) top = fmax(top, peaks[i]);
                   const real share = exp(peak - (top == -INFINITY ? 0 : top));
                   if (member == 0) sums[squad] = sum * share;)",
                kTeams);
    for_each_feature(breadth_);
    kernel.code(R"(mixes[squad * $1 + feature] = mix[j] * share;
                   }
                   BARRIER();
                   if (lane >= $1) return;
                   real mixed = 0, total = 0;
                   for (int i = 0; i < $0; ++i) {
                     mixed += mixes[i * $1 + lane];
                     total += sums[i];
                   })",
                kTeams, breadth_);
    write(kernel, "lane", "mixed", "total");
    kernel.launch(enabled);
  }

  // A group has a tile of rows, and each of its teams one row. Keys and then values pass through
  // shared memory a tile at a time.
  void plan_by_tile(const Size& enabled) {
    constexpr int kLanes = 16, kRows = kGroupSize / kLanes;
    const int64_t widest = std::max(depth_, breadth_), pitch = widest | 1;
    const int64_t keys = widest > 64 ? 2 : widest > 32 ? 4 : 8, tile = keys * kLanes;
    const int64_t breadths = (breadth_ + kLanes - 1) / kLanes;
    const Size tiles = ceil_div(query_[2], kRows);
    Kernel kernel(planner_, query_[0] * query_[1] * tiles, kGroupSize);
    kernel.share(wide_type(dtype_), "queries", kRows * pitch);
    kernel.share(wide_type(dtype_), "staged", tile * pitch);
    kernel.share(wide_type(dtype_), "weights", kRows * (tile + 1));
    kernel.code("const idx first_row = $ * $;", begin(kernel, tiles), kRows);
    kernel.code(R"(const idx member = lane % $0, squad = lane / $0;
                   const idx row = MIN(first_row + squad, rows - 1);
                   const idx last_row = MIN(first_row + $1, rows) - 1, seen = $2;
                   real mix[$3] = {0}, peak = -INFINITY, sum = 0;
                   for (idx feature = member; feature < $4; feature += $0) {)",
                kLanes, kRows, visible("last_row"), breadths, depth_);
    kernel.code("queries[squad * $ + feature] = $;\n}", pitch, read_query(kernel));
    const auto stage = [&](int operand, int64_t size) {
      kernel.code(R"(BARRIER();
                     #pragma unroll
                     for (int turn = 0; turn < $0; ++turn) {
                       const idx at = turn * $1 + lane, column = first + at / $2, feature = at % $2;
                       const idx safe = MIN(column, seen - 1);
                       if (at >= $3) continue;)",
                  (tile * size + kGroupSize - 1) / kGroupSize, kGroupSize, size, tile * size);
      kernel.code("staged[at / $ * $ + feature] = column < seen ? $ : 0;\n}\nBARRIER();", size,
                  pitch, read(kernel, operand, "safe", "feature"));
    };

    kernel.code("for (idx first = 0; first < seen; first += $) {", tile);
    stage(1, depth_);
    kernel.code(R"(real score[$0] = {0}, next = peak;
                   #pragma unroll 8
                   for (int feature = 0; feature < $1; ++feature) {
                     const real query = queries[squad * $2 + feature];
                     #pragma unroll
                     for (int k = 0; k < $0; ++k) score[k] += query * staged[(k * $3 + member) * $2 + feature];
                   }
                   #pragma unroll
                   for (int k = 0; k < $0; ++k) {
                     const idx column = first + k * $3 + member;)",
                keys, depth_, pitch, kLanes);
    scale_and_mask(kernel, "score[k]");
    kernel.code("next = fmax(next, score[k]);\n}");
    kernel.reduce("next", "real", "fmax", kLanes);
    kernel.code(R"(const real base = next == -INFINITY ? 0 : next, decay = exp(peak - base);
                   peak = next;
                   sum *= decay;
                   #pragma unroll
                   for (int k = 0; k < $0; ++k) {
                     const real weight = exp(score[k] - base);
                     weights[squad * ($1 + 1) + k * $2 + member] = weight;
                     sum += weight;
                   })",
                keys, tile, kLanes);
    stage(2, breadth_);
    kernel.code(R"(#pragma unroll
                   for (int j = 0; j < $0; ++j) mix[j] *= decay;
                   #pragma unroll 8
                   for (int k = 0; k < $1; ++k) {
                     const real weight = weights[squad * ($1 + 1) + k];
                     #pragma unroll
                     for (int j = 0; j < $0; ++j) {
                       if (j * $2 + member < $3) mix[j] += weight * staged[k * $4 + j * $2 + member];
                     }
                   }
                   })",
                breadths, tile, kLanes, breadth_, pitch);
    kernel.reduce("sum", "real", "ADD", kLanes);
    kernel.code(R"(#pragma unroll
                   for (int j = 0; j < $; ++j) {
                     const idx feature = j * $ + member;
                     if (feature >= $ || first_row + squad >= rows) continue;)",
                breadths, kLanes, breadth_);
    write(kernel, "feature", "mix[j]", "sum");
    kernel.code("}");
    kernel.launch(enabled);
  }

  Planner& planner_;
  const Node& node_;
  const Sizes &query_, &key_;
  const DType dtype_;
  const int64_t depth_, breadth_;  // The head sizes of keys and of values.
};

}  // namespace

const char* decline_attention(const plugins::Graph& graph, const Node& node) {
  if (graph.result(node).dtype == ffi::float64) return "float64 attention runs as its parts";
  for (const int operand : {0, 2}) {
    const plugins::Dim size = graph.operand(node, operand).shape[3];
    if (!size.is_constant() || size.value < 1 || size.value > kMaxHeadSize) {
      return "attention runs as its parts unless the head size is a constant from 1 to 128";
    }
  }
  return nullptr;
}

void plan_attention(Planner& planner, const Node& node) { Attention(planner, node).plan(); }

}  // namespace tenon::gpu
