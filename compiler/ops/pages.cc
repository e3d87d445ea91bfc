#include "compiler/ops/pages.h"

#include <cmath>

#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

Types infer_gather_pages(const Application& call) {
  const Value pool = call[0], table = call[1], skip = call[2];
  require_rank(pool, 4, "the pool");
  require_rank(table, 2, "the table");
  require_rank(skip, 0, "skip");
  if (table.dtype() != abstract::int64 || skip.dtype() != abstract::int64)
    fail("the table and skip must be i64");
  const Dim& length = call.attributes.dim("length");
  call.builder.require(0, Relation::kLessEqual, length, "the length is negative");
  call.builder.require(1, Relation::kLessEqual, pool.dim(2), "a page holds no position");

  const Shape shape{table.dim(0), pool.dim(1), length, pool.dim(3)};
  if (call.operands.size() > 3) {
    common_dtype({&pool, 1}, Takes::kFloats);
    require_rank(call[3], 4, "counts");
    if (call[3].dtype() != abstract::boolean) fail("counts must be bool");
    require_broadcasts(call.builder, call[3].shape(), {shape[0], shape[1], length, 1});
  }
  return {Tensor(call.attributes.dtype(), shape)};
}

Value decompose_gather_pages(const Application& call) {
  Builder& builder = call.builder;
  const Value pool = call[0], page_length = size(builder, pool.dim(2));
  const Value position = iota(builder, call.attributes.dim("length")) + call[2];
  const Value page = unsqueeze(gather(call[1], {position / page_length}, 1), {1});
  const Value head = unsqueeze(iota(builder, pool.dim(1)), {1});
  Value rows = gather(pool, {page, head, rem(position, page_length)}, 0);
  if (call.operands.size() > 3) {
    const Value is_finite = less(abs(widened(rows)), scalar_like(widened(rows), INFINITY));
    rows = select(call[3] | is_finite, rows, scalar_like(rows, 0));
  }
  return convert(rows, call.attributes.dtype());
}

}  // namespace

constinit const Operation kGatherPages{
    .word = word("gather_pages"),
    .infer = infer_gather_pages,
    .decompose = decompose_gather_pages,
};

Value gather_pages(const Pages& pages, const Dim& length, DType dtype) {
  Values operands{pages.pool, pages.table, pages.skip};
  if (pages.counts) operands.push_back(pages.counts);
  return pages.pool.builder->apply(kGatherPages, operands,
                                   {{"length", length}, {"dtype", std::string(name(dtype))}});
}

}  // namespace tenon::compiler
