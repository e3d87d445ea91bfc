#include <algorithm>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/dtypes.h"
#include "backends/cpu/plan/maps.h"

namespace tenon::cpu {

// Narrow floats are reached through float32. An integer too long for that overflows float16 anyway.
bool can_convert(DType from, DType to) {
  if (!element_of(from) || !element_of(to)) return false;
  if (to == ffi::float16) return from != ffi::float64;
  return to != ffi::bfloat16 || from == ffi::float32 || from.bits <= 16;
}

ChainBuilder::Term ChainBuilder::read(const View& x) {
  auto found = std::find(operands_.begin() + 1, operands_.end(), x);
  if (found == operands_.end()) found = operands_.insert(found, x);
  return {static_cast<int>(found - operands_.begin()), x.dtype};
}

ChainBuilder::Term ChainBuilder::link(std::string_view op, const std::vector<Term>& terms,
                                      DType result) {
  Chain::Link link{.map = find_map(kernels_, op, terms.back().dtype, result),
                   .width = static_cast<int64_t>(ffi::size_of(result))};
  for (const Term& term : terms) link.terms.push_back(term.place);
  links_.push_back(std::move(link));
  return {kMaxOperands + static_cast<int>(links_.size()) - 1, result};
}

ChainBuilder::Term ChainBuilder::convert(Term x, DType dtype) {
  if (x.dtype == dtype) return x;
  for (const Conversion& known : conversions_) {
    if (known.from == x && known.to.dtype == dtype) return known.to;
  }
  const bool is_direct = find_map(kernels_, "convert", x.dtype, dtype);
  const Term result = link("convert", {is_direct ? x : convert(x, ffi::float32)}, dtype);
  conversions_.push_back({x, result});
  return result;
}

ChainBuilder::Term ChainBuilder::apply(std::string_view op, std::vector<Term> terms, DType result) {
  for (Term& term : terms) term = convert(term, computed_dtype(term.dtype));
  const Term computed = link(op, terms, computed_dtype(result));
  return is_narrow_float(result) ? computed : convert(computed, result);
}

void ChainBuilder::store(Term x, int operand) {
  x = convert(x, operands_[operand].dtype);
  const bool is_fresh = !links_.empty() && x.place == kMaxOperands + std::ssize(links_) - 1 &&
                        links_.back().target < 0;
  if (!is_fresh) link("convert", {convert(x, computed_dtype(x.dtype))}, x.dtype);
  links_.back().target = operand;
}

void ChainBuilder::write(Term x, const View& to) {
  operands_.push_back(to);
  store(x, static_cast<int>(operands_.size()) - 1);
}

void ChainBuilder::finish(Term x, const View& to) {
  operands_[0] = to;
  store(x, 0);
}

void ChainBuilder::add_to(Plan& plan, std::string kind) const {
  std::vector<View> operands;
  for (const View& x : operands_) operands.push_back(broadcast(x, operands_[0].shape));
  Chain made(operands, links_, plan.engine().loops.get());
  if (made.is_generated()) kind += ", generated";
  plan.add(std::move(kind), operands,
           [walk = Walk::by_first(operands), chain = std::move(made)](const Frame& frame) {
             walk.run(frame, chain.cost(), [&](const Lines* lines, int64_t rows, int64_t columns) {
               chain.run(frame.kernels, lines, rows, columns);
             });
           });
}

void add_conversion(Plan& plan, const View& to, const View& from) {
  if (to.dtype == from.dtype) return add_copy(plan, to, from);
  ChainBuilder chain(plan.kernels());
  chain.finish(chain.read(from), to);
  chain.add_to(plan, "convert");
}

}  // namespace tenon::cpu
