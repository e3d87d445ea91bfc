#include "backends/cpu/chain.h"

#include <algorithm>

namespace tenon::cpu {

Chain::Chain(const std::vector<Tensor>& operands, const std::vector<Link>& links) {
  for (const Tensor& x : operands) widths_.push_back(x.width());
  widest_ = std::max(widest_, std::ranges::max(widths_));

  std::vector<size_t> last_use(kMaxOperands + links.size());
  for (size_t i = 0; i < links.size(); ++i) {
    for (const int term : links[i].terms) last_use[term] = i;
  }
  std::vector<int> place_of = row_major(kMaxOperands), vacant;
  for (size_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    if (i + 1 < links.size() && vacant.empty()) vacant.push_back(kMaxOperands + registers_++);
    place_of.push_back(i + 1 < links.size() ? vacant.back() : 0);
    if (i + 1 < links.size()) vacant.pop_back();

    Instruction instruction{link.map->kernel, 1, {place_of.back()}, link.width};
    for (const int term : link.terms) {
      const int place = instruction.places[instruction.count++] = place_of[term];
      if (term >= kMaxOperands && last_use[term] == i && std::ranges::count(vacant, place) == 0)
        vacant.push_back(place);
    }
    instructions_.push_back(instruction);
    cost_ += link.map->cost;
    widest_ = std::max(widest_, link.width);
  }
}

void Chain::run_block(Lines* places, char* registers, int64_t pitch, int64_t rows, int64_t columns,
                      bool streams) const {
  // Memory would idle while the links work in the cache, so each link asks for a share.
  const int64_t share = streams ? round_up(divide_up(columns, std::ssize(instructions_)), 16) : 0;
  int64_t ahead = columns;
  for (const Instruction& instruction : instructions_) {
    for (size_t i = 0; streams && ahead < 2 * columns && i < widths_.size(); ++i) {
      const int64_t step = places[i].column;
      for (int64_t at = ahead * step; at < (ahead + share) * step; at += 64) {
        __builtin_prefetch(places[i].data + at, 0, 2);
      }
    }
    ahead += share;
    if (const int place = instruction.places[0]; place != 0) {
      places[place] = {registers + (place - kMaxOperands) * pitch, columns * instruction.width,
                       instruction.width};
    }
    Lines lines[4];
    for (int i = 0; i < instruction.count; ++i) lines[i] = places[instruction.places[i]];
    instruction.kernel(lines, rows, columns);
  }
}

void Chain::run(const Kernels& kernels, const Lines* operands, int64_t rows,
                int64_t columns) const {
  constexpr int64_t kBytes = 24 << 10, kBlock = 1024, kLeast = 64;
  static_assert((kMaxLinks + kMaxOperands) * kLeast * 8 <= kBytes);
  const int count = static_cast<int>(widths_.size());
  const auto is_scattered = [&](int i) {
    return columns > 1 && operands[i].column != 0 && operands[i].column != widths_[i];
  };
  int slots = registers_;
  Lines places[kMaxOperands + kMaxLinks];
  for (int i = 0; i < count; ++i) {
    places[i] = operands[i];
    slots += is_scattered(i);
  }
  alignas(64) char registers[kBytes];
  if (slots == 0 || (slots == registers_ && rows * columns <= kLeast))
    return run_block(places, registers, kLeast * 8, rows, columns);

  const int64_t block = std::min(kBlock, kBytes / (slots * widest_) / kLeast * kLeast),
                pitch = block * widest_;
  // A scattered operand is probably a transpose, which goes in squares.
  const int64_t width = std::min(columns, slots > registers_ && rows >= 16 ? kLeast : block),
                height = block / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t block_rows = std::min(height, rows - row),
                    block_columns = std::min(width, columns - column);
      char* spare = registers + registers_ * pitch;
      for (int i = 0; i < count; ++i) {
        places[i] = operands[i];
        places[i].data += row * operands[i].row + column * operands[i].column;
        if (!is_scattered(i)) continue;
        const Lines gathered{std::exchange(spare, spare + pitch), block_columns * widths_[i],
                             widths_[i]};
        copy_lines(kernels, gathered, std::exchange(places[i], gathered), block_rows, block_columns,
                   widths_[i]);
      }
      run_block(places, registers, pitch, block_rows, block_columns,
                columns > 2 * kBlock && slots == registers_);
    }
  }
}

void add_chain(Plan& plan, std::vector<Tensor> operands, const std::vector<Chain::Link>& links) {
  for (Tensor& x : operands) x = broadcast(plan.sizes, x, operands[0].shape);
  plan.add(operands, [walk = Walk::by_first(plan.sizes, operands),
                      chain = Chain(operands, links)](const Frame& frame) {
    walk.run(frame, chain.cost(), [&](const Lines* lines, int64_t rows, int64_t columns) {
      chain.run(frame.kernels, lines, rows, columns);
    });
  });
}

}  // namespace tenon::cpu
