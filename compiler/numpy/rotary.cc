#include "compiler/numpy/rotary.h"

#include "compiler/numpy/axes.h"
#include "compiler/ops/rotary.h"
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
  const Dim width = 2 * cosines.dim(2);
  const Value turned = rotary(slice_axis(widened(x), 3, 0, width), unsqueeze(widened(cosines), {1}),
                              unsqueeze(widened(sines), {1}), interleaved);
  return convert(concat({turned, slice_axis(widened(x), 3, width, x.dim(3) - width)}, 3),
                 x.dtype());
}

}  // namespace tenon::compiler::numpy
