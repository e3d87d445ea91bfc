#include "compiler/numpy/rotary.h"

#include "compiler/numpy/axes.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler::numpy {

Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved) {
  require_rank(x, 4, "the input");
  require_rank(cosines, 3, "the cosines of the positions");
  x.builder->require(cosines.dim(0), Relation::kBroadcasts, x.dim(0),
                     "the positions do not fit the batch");
  cosines =
      with_shape(cosines, with_size(cosines.shape(), 1, x.dim(2)), "the cosines of the positions");
  sines = with_shape(sines, cosines.shape(), "the sines of the positions");
  const Dim& pairs = cosines.dim(2);
  const Dim step = interleaved ? 2 : 1;
  const Value c = unsqueeze(widened(cosines), {1}), s = unsqueeze(widened(sines), {1});
  const Value a = slice_axis(widened(x), 3, 0, pairs, step);
  const Value b = slice_axis(widened(x), 3, interleaved ? 1 : pairs, pairs, step);
  Values parts{a * c - b * s, a * s + b * c};
  if (interleaved) {
    const Value woven = concat({unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4);
    parts = {reshape(woven, {x.dim(0), x.dim(1), x.dim(2), 2 * pairs})};
  }
  parts.push_back(slice_axis(widened(x), 3, 2 * pairs, x.dim(3) - 2 * pairs));
  return convert(concat(parts, 3), x.dtype());
}

}  // namespace tenon::compiler::numpy
