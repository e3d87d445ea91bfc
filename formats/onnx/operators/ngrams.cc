// TfIdfVectorizer, for tokens that are integers.
#include <algorithm>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

constexpr int64_t kLongestReach = 64;

// How often each of grams[count, length] occurs in each row of tokens, `stride` positions apart.
Value occurrences(Value tokens, Value grams, int64_t stride) {
  const int64_t length = *grams.dim(1).constant();
  const Dim places = max(tokens.dim(1) - (length - 1) * stride, 0);
  Value found = scalar(*tokens.builder, 1, abstract::boolean);
  for (int64_t i = 0; i < length; ++i) {
    found =
        found & equal(unsqueeze(slice_axis(tokens, 1, i * stride, places), {2}), pick(grams, 1, i));
  }
  return squeeze(reduce_sum(convert(found, abstract::float32), {1}), {1});
}

// The counts of the pool's n-grams, [rows, n-grams].
Value pool_counts(const Node& node, Value tokens) {
  if (!node.texts("pool_strings").empty()) fail("the attribute pool_strings is not supported");
  const Integers pool = node.integers("pool_int64s");
  const int64_t skips = node.integer("max_skip_count");
  Integers bounds = node.integers("ngram_counts");
  bounds.push_back(std::ssize(pool));
  if (!std::ranges::is_sorted(bounds) || bounds[0] != 0)
    fail("ngram_counts must ascend from 0, within the pool");
  if (std::max(skips, std::ssize(bounds) - 1) > kLongestReach) {
    fail("n-grams and skips may be at most {} long", kLongestReach);
  }
  Values counts;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    const Shape some(pool.begin() + bounds[length - 1], pool.begin() + bounds[length]);
    const Value grams = reshape(sizes(node.builder, some), {std::ssize(some) / length, length});
    Value& count = counts.emplace_back(
        full(node.builder, {tokens.dim(0), grams.dim(0)}, 0, abstract::float32));
    if (length < node.integer("min_gram_length") || length > node.integer("max_gram_length"))
      continue;
    for (int64_t skip = 0; skip <= (length > 1 ? skips : 0); ++skip)
      count = count + occurrences(tokens, grams, skip + 1);
  }
  return concat(counts, 1);
}

Value tf_idf(const Node& node) {
  Builder& builder = node.builder;
  const Value x = node[0];
  if (x.rank() != 1) require_rank(x, 2, "a batch of tokens");
  Value counts = pool_counts(node, convert(as_matrix(x, -1), abstract::int64));
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = minimum(counts, scalar_like(counts, 1));
  if (mode != "TF" && node.has_attribute("weights"))
    counts = counts * real_vector(builder, node.reals("weights"));

  const Integers columns = node.integers("ngram_indexes");
  const Dim width = columns.empty() ? 0 : Dim(std::ranges::max(columns)) + 1;
  const Value zeros = full(builder, {counts.dim(0), width}, 0, abstract::float32);
  return reshape(scatter(zeros, counts, {sizes(builder, as_dims(columns))}, 1, "add"),
                 with_size(x.shape(), -1, width));
}

constexpr Operator kNgrams[] = {{"TfIdfVectorizer", tf_idf}};

}  // namespace

Family ngram_operators() { return kNgrams; }

}  // namespace tenon::formats::onnx
