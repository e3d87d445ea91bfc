// The kernels that walk lines: reductions, scans, softmax and the norms.
#include "backends/gpu/lines.h"

namespace tenon::gpu {
namespace {

// A longer share would lose precision, and leave most of the device idle when lines are few.
constexpr int kMaxPerLane = 64;

// Several passes of a team over its line. A short line is read once, into registers.
class Passes {
 public:
  Passes(Planner& planner, const Node& node, int64_t axis)
      : node_(node),
        dtype_(planner.flow.operand(node, 0).dtype),
        lines_(planner.flow.operand(node, 0).shape, {axis}),
        width(lines_.width(3)),
        type(wide_type(dtype_)),
        kernel(planner, lines_.count() * at_most(1, lines_.length()), width) {
    kernel.code("const idx length = $;", kernel.size(lines_.length()));
    const int64_t share = ceil_div(lines_.length(), width).constant().value_or(0);
    if (share == 0 || share > 16) return;
    kernel.code("$ held[$];", type, share);
    begin_loop(share);
    kernel.code("held[turn] = $;", kernel.wide_element(node.operands[0], index()));
    end();
    held_ = share;
  }

  // Opens a loop in which `x` is the element at position `i`.
  void begin() {
    begin_loop(held_);
    kernel.code("const $ x = $;", type,
                held_ ? "held[turn]" : kernel.wide_element(node_.operands[0], index()));
  }
  void end() { kernel.code("}"); }

  // Declares `name` as the combination of an expression in `x` and `i` over the line.
  void total(const char* name, const Accumulator& accumulator, const std::string& term) {
    kernel.code("$ $ = $;", accumulator.type, name, accumulator.identity);
    begin();
    kernel.code("const $0 term = $1;\n$2 = $3($2, term);", accumulator.type, term, name,
                accumulator.combine);
    end();
    kernel.reduce(name, accumulator.type, accumulator.combine, width);
  }

  // Ends the last pass, with the element of the result.
  void finish(const std::string& value) {
    kernel.code("if (live) $[$] = $;", kernel.result(node_), index().flat, narrow(dtype_, value));
    end();
    kernel.launch();
  }

 private:
  void begin_loop(int64_t turns) {
    if (turns == 0)
      return kernel.code("#pragma unroll 4\nfor (idx i = lane; i < length; i += $) {", width);
    kernel.code(R"(#pragma unroll
                   for (int turn = 0; turn < $; ++turn) {
                     const idx i = lane + turn * $;
                     if (i >= length) continue;)",
                turns, width);
  }
  Index index() { return lines_.at(kernel, "task", "i"); }

  const Node& node_;
  const DType dtype_;
  const Lines lines_;
  int64_t held_ = 0;

 public:
  const int width;
  const std::string type;
  Kernel kernel;
};

const char* combination_of(const std::string& op) {
  return op.ends_with("sum")    ? "add"
         : op.ends_with("prod") ? "mul"
         : op.ends_with("max")  ? "max"
                                : "min";
}

}  // namespace

// A long line is cut into pieces, whose totals a second kernel combines.
void plan_reduction(Planner& planner, const Node& node) {
  const FlowTensor& x = planner.flow.operand(node, 0);
  const Lines lines(x.shape, node.integers("axes"));
  const Accumulator accumulator(combination_of(node.op), x.dtype);
  const int width = lines.width(8);
  const Size is_short = at_most(lines.length(), width * kMaxPerLane), is_long = 1 - is_short;

  const auto sum_pieces = [&](Kernel& kernel, const Size& pieces) {
    kernel.code(R"(const idx line = task / $0, piece = task % $0;
                   $1 total = $2;
                   #pragma unroll 4
                   for (idx i = piece * $3 + lane; i < $4; i += $0 * $3) {)",
                kernel.size(pieces), accumulator.type, accumulator.identity, width,
                kernel.size(lines.length()));
    const std::string term = kernel.element(node.operands[0], lines.at(kernel, "line", "i"));
    kernel.code("total = $(total, $);\n}", accumulator.combine, accumulator.take(term));
    kernel.reduce("total", accumulator.type, accumulator.combine, width);
  };
  const auto write_result = [&](Kernel& kernel, const Size& enabled) {
    kernel.code("if (live && lane == 0) $[task] = $;", kernel.result(node),
                accumulator.finish("total"));
    kernel.launch(enabled);
  };

  Kernel whole(planner, lines.count(), width);
  sum_pieces(whole, 1);
  write_result(whole, is_short);
  if (is_long == 0) return;

  const Size pieces = min(ceil_div(lines.length(), width * kMaxPerLane), 8192);
  const int totals = planner.add_scratch(accumulator.total_dtype, lines.count() * pieces);
  Kernel first(planner, lines.count() * pieces, width);
  sum_pieces(first, pieces);
  first.code("if (live && lane == 0) $[task] = total;",
             first.pointer(totals, accumulator.total_dtype));
  first.launch(is_long);

  const int second_width = team_width(pieces, 4);
  Kernel second(planner, lines.count(), second_width);
  second.code(R"($0 total = $1;
                 for (idx i = lane; i < $2; i += $3) total = $4(total, $5[task * $2 + i]);)",
              accumulator.type, accumulator.identity, second.size(pieces), second_width,
              accumulator.combine, second.pointer(totals, accumulator.total_dtype));
  second.reduce("total", accumulator.type, accumulator.combine, second_width);
  write_result(second, is_long);
}

void plan_arg_extreme(Planner& planner, const Node& node) {
  Passes passes(planner, node, node.integer("axis"));
  passes.total("extreme", {combination_of(node.op), planner.flow.operand(node, 0).dtype}, "x");
  passes.total("first", {"min", ffi::int64}, "x == extreme || x != x ? i : length");
  passes.kernel.code("if (live && lane == 0) $[task] = first;", passes.kernel.result(node));
  passes.kernel.launch();
}

void plan_softmax(Planner& planner, const Node& node) {
  const DType dtype = planner.flow.result(node).dtype;
  Passes passes(planner, node, node.integer("axis"));
  passes.total("peak", {"max", dtype}, "x");
  passes.total("sum", {"add", dtype}, "exp(x - peak)");
  passes.begin();
  passes.finish(node.op == "softmax" ? "exp(x - peak) / sum" : "x - peak - log(sum)");
}

// Two passes, because E[x²] − E[x]² cancels to noise when the mean dwarfs the spread.
void plan_norm(Planner& planner, const Node& node) {
  const FlowTensor& x = planner.flow.operand(node, 0);
  const Accumulator sum("add", x.dtype);
  const bool centred = node.op == "layer_norm";
  Passes passes(planner, node, x.rank() - 1);
  Kernel& kernel = passes.kernel;
  if (centred) passes.total("sum", sum, "x");
  kernel.code("const $ mean = $;", passes.type, centred ? "sum / length" : "0");
  passes.total("squares", sum, "(x - mean) * (x - mean)");
  kernel.code("const $ factor = 1 / sqrt(squares / length + $);", passes.type,
              real_literal(x.dtype, node.real("epsilon")));
  passes.begin();
  std::string value =
      "(x - mean) * factor * " + kernel.wide_element(node.operands[1], {{"i"}, "i"});
  if (centred) value += " + " + kernel.wide_element(node.operands[2], {{"i"}, "i"});
  passes.finish(value);
}

// Each lane totals one stretch of the line, and then walks it again from the total of those before.
void plan_scan(Planner& planner, const Node& node) {
  const FlowTensor& x = planner.flow.operand(node, 0);
  const Lines lines(x.shape, {node.integer("axis")});
  const Accumulator accumulator(combination_of(node.op), x.dtype);
  const int width = lines.width(16);
  Kernel kernel(planner, lines.count(), width);
  const auto begin_stretch = [&] {
    kernel.code("for (idx i = lane * stretch; i < (lane + 1) * stretch && i < $; ++i) {",
                kernel.size(lines.length()));
    const std::string term = kernel.element(node.operands[0], lines.at(kernel, "task", "i"));
    kernel.code("total = $(total, $);", accumulator.combine, accumulator.take(term));
  };
  kernel.code("const idx stretch = $;\n$ total = $;", kernel.size(ceil_div(lines.length(), width)),
              accumulator.type, accumulator.identity);
  if (width > 1) {
    kernel.share(accumulator.type, "totals", kGroupSize);
    begin_stretch();
    kernel.code(R"(}
                   totals[THREAD] = total;
                   BARRIER();
                   total = $;
                   for (int i = THREAD - lane; i < THREAD; ++i) total = $(total, totals[i]);)",
                accumulator.identity, accumulator.combine);
  }
  begin_stretch();
  kernel.code("if (live) $[$] = $;\n}", kernel.result(node), lines.at(kernel, "task", "i").flat,
              accumulator.finish("total"));
  kernel.launch();
}

}  // namespace tenon::gpu
