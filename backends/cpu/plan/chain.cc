#include "backends/cpu/plan/chain.h"

#include <algorithm>
#include <map>

#include "backends/cpu/plan/dtypes.h"

namespace tenon::cpu {

// Gives places to the links' results. A term is an operand, or a link counted from kMaxOperands.
class Chain::Assembler {
 public:
  Assembler(const std::vector<View>& operands, const std::vector<bool>& repeats,
            const std::vector<Link>& links)
      : operands_(operands),
        repeats_(repeats),
        links_(links),
        last_use_(kMaxOperands + links.size()),
        place_of_(row_major(kMaxOperands)) {
    place_of_.resize(last_use_.size(), -1);
    for (size_t i = 0; i < links.size(); ++i) {
      for (const int term : links[i].terms) last_use_[term] = i;
    }
  }

  // With a generator, it gives nothing unless some run of links has become a loop.
  std::optional<Program> assemble(LoopGenerator* generator) && {
    bool has_loop = false;
    for (size_t first = 0, end = 0; first < links_.size(); first = end) {
      end = generator ? end_of_loop(*generator, first) : first + 1;
      if (end == first + 1) {
        add_link(first);
      } else if (!(has_loop = add_loop(*generator, first, end))) {
        return std::nullopt;
      }
      vacate(first, end);
    }
    const bool is_of_use = !generator || (has_loop && program_.registers <= kMaxRegisters);
    return is_of_use ? std::optional(std::move(program_)) : std::nullopt;
  }

 private:
  static int term_of(size_t link) { return kMaxOperands + static_cast<int>(link); }

  size_t end_of_loop(const LoopGenerator& generator, size_t first) const {
    size_t end = first;
    for (; end < links_.size() && generator.takes(*links_[end].map); ++end) {
      const auto held = std::count_if(&last_use_[term_of(first)], &last_use_[term_of(end)],
                                      [&](size_t use) { return use >= end; });
      if (held >= generator.registers()) break;
    }
    return std::max(end, first + 1);
  }

  int place_result(size_t link, Instruction& instruction) {
    int& place = place_of_[term_of(link)] = links_[link].target;
    if (place >= 0) return place;
    if (vacant_.empty()) vacant_.push_back(kMaxOperands + program_.registers++);
    place = vacant_.back();
    vacant_.pop_back();
    instruction.results.emplace_back(place, links_[link].width);
    return place;
  }

  void vacate(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      for (const int term : links_[i].terms) {
        if (place_of_[term] >= kMaxOperands && last_use_[term] == i)
          vacant_.push_back(std::exchange(place_of_[term], -1));
      }
    }
  }

  void add_link(size_t index) {
    Instruction& instruction = program_.instructions.emplace_back();
    instruction.kernel = links_[index].map->kernel;
    instruction.places.push_back(place_result(index, instruction));
    for (const int term : links_[index].terms) instruction.places.push_back(place_of_[term]);
  }

  bool add_loop(LoopGenerator& generator, size_t first, size_t end) {
    Instruction& instruction = program_.instructions.emplace_back();
    Loop loop;
    std::map<int, int> line_of;  // By term.
    const auto add_line = [&](int term, int place) {
      const bool is_operand = term < kMaxOperands;
      line_of[term] = static_cast<int>(loop.lines.size());
      loop.lines.push_back({is_operand ? *element_of(operands_[term].dtype)
                                       : links_[term - kMaxOperands].map->result,
                            is_operand && repeats_[term]});
      instruction.places.push_back(place);
    };
    for (size_t i = first; i < end; ++i) {
      for (const int term : links_[i].terms) {
        if (term < term_of(first) && !line_of.contains(term)) add_line(term, place_of_[term]);
      }
      if (links_[i].target >= 0 || last_use_[term_of(i)] >= end)
        add_line(term_of(i), place_result(i, instruction));
    }
    for (size_t i = first; i < end; ++i) {
      Loop::Operation& operation = loop.operations.emplace_back(Loop::Operation{links_[i].map});
      for (const int term : links_[i].terms) {
        operation.terms.push_back(term < term_of(first) ? line_of[term]
                                                        : static_cast<int>(loop.lines.size()) +
                                                              term - term_of(first));
      }
      if (line_of.contains(term_of(i))) operation.line = line_of[term_of(i)];
    }
    instruction.kernel = generator.generate(loop);
    return instruction.kernel;
  }

  const std::vector<View>& operands_;
  const std::vector<bool>& repeats_;
  const std::vector<Link>& links_;
  std::vector<size_t> last_use_;
  std::vector<int> place_of_, vacant_;
  Program program_;
};

Chain::Chain(const std::vector<View>& operands, const std::vector<Link>& links,
             LoopGenerator* generator)
    : is_result_(operands.size()) {
  Axes order = memory_order(operands[0]);
  std::erase_if(order, [&](int axis) { return operands[0].shape[axis] == 1; });
  for (const View& x : operands) {
    widths_.push_back(x.width());
    widest_ = std::max(widest_, x.width());
    repeats_.push_back(generator && !order.empty() && x.strides[order.back()] == 0);
  }
  for (const Link& link : links) {
    if (link.target >= 0) is_result_[link.target] = true;
    cost_ += link.map->cost;
    widest_ = std::max(widest_, link.width);
  }
  interpreted_ = *Assembler(operands, repeats_, links).assemble(nullptr);
  if (generator && !order.empty())
    generated_ = Assembler(operands, repeats_, links).assemble(generator);
}

void Chain::run_block(const Program& program, Lines* places, char* registers, int64_t pitch,
                      int64_t rows, int64_t columns, bool streams) const {
  // Memory would idle while the links work in the cache, so each link asks for a share.
  const int64_t share =
      streams ? round_up(divide_up(columns, std::ssize(program.instructions)), 16) : 0;
  int64_t ahead = columns;
  for (const Instruction& instruction : program.instructions) {
    for (size_t i = 0; streams && ahead < 2 * columns && i < widths_.size(); ++i) {
      const int64_t step = places[i].column;
      for (int64_t at = ahead * step; at < (ahead + share) * step; at += 64) {
        __builtin_prefetch(places[i].data + at, 0, 2);
      }
    }
    ahead += share;
    for (const auto& [place, width] : instruction.results)
      places[place] = {registers + (place - kMaxOperands) * pitch, columns * width, width};
    Lines lines[kMaxOperands + kMaxRegisters];
    std::ranges::transform(instruction.places, lines, [&](int place) { return places[place]; });
    instruction.kernel(lines, rows, columns);
  }
}

bool Chain::suits_generated(const Kernels& kernels, const Lines* operands, int64_t columns) const {
  if (!generated_ || columns < kernels.lanes) return false;
  for (size_t i = 0; i < repeats_.size(); ++i) {
    if (repeats_[i] != (operands[i].column == 0)) return false;
  }
  return true;
}

void Chain::run(const Kernels& kernels, const Lines* operands, int64_t rows,
                int64_t columns) const {
  if (rows == 0) return;
  if (!suits_generated(kernels, operands, columns))
    return run(interpreted_, kernels, operands, rows, columns);
  const int64_t whole = columns / kernels.lanes * kernels.lanes;
  run(*generated_, kernels, operands, rows, whole);
  if (whole == columns) return;
  Lines rest[kMaxOperands];
  std::transform(operands, operands + widths_.size(), rest, [&](Lines each) {
    return Lines{each.data + whole * each.column, each.row, each.column};
  });
  run(interpreted_, kernels, rest, rows, columns - whole);
}

void Chain::run(const Program& program, const Kernels& kernels, const Lines* operands, int64_t rows,
                int64_t columns) const {
  constexpr int64_t kBytes = 24 << 10, kBlock = 1024, kLeast = 64;
  constexpr int64_t kMostBytes = (kMaxRegisters + kMaxOperands) * kLeast * 8;
  static_assert(kBytes <= kMostBytes);
  const int count = static_cast<int>(widths_.size());
  const auto is_scattered = [&](int i) {
    return columns > 1 && operands[i].column != 0 && operands[i].column != widths_[i];
  };
  int slots = program.registers;
  Lines places[kMaxOperands + kMaxRegisters];
  for (int i = 0; i < count; ++i) {
    places[i] = operands[i];
    slots += is_scattered(i);
  }
  alignas(64) char registers[kMostBytes];
  if (slots == 0 || (slots == program.registers && rows * columns <= kLeast))
    return run_block(program, places, registers, kLeast * 8, rows, columns);

  const int64_t block = std::clamp(kBytes / (slots * widest_) / kLeast * kLeast, kLeast, kBlock),
                pitch = block * widest_;
  // A scattered operand is probably a transpose, which goes in squares.
  const int64_t width = std::min(columns, slots > program.registers && rows >= 16 ? kLeast : block),
                height = block / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t block_rows = std::min(height, rows - row),
                    block_columns = std::min(width, columns - column);
      const auto in_memory = [&](int i) {
        Lines lines = operands[i];
        lines.data += row * lines.row + column * lines.column;
        return lines;
      };
      char* spare = registers + program.registers * pitch;
      for (int i = 0; i < count; ++i) {
        places[i] = in_memory(i);
        if (!is_scattered(i)) continue;
        places[i] = {spare, block_columns * widths_[i], widths_[i]};
        spare += pitch;
        if (is_result_[i]) continue;
        copy_lines(kernels, places[i], in_memory(i), block_rows, block_columns, widths_[i]);
      }
      run_block(program, places, registers, pitch, block_rows, block_columns,
                columns > 2 * kBlock && slots == program.registers);
      for (int i = 0; i < count && slots > program.registers; ++i) {
        if (!is_result_[i] || !is_scattered(i)) continue;
        copy_lines(kernels, in_memory(i), places[i], block_rows, block_columns, widths_[i]);
      }
    }
  }
}

}  // namespace tenon::cpu
