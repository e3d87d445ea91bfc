#include "backends/cpu/plan/chain.h"

#include <algorithm>

namespace tenon::cpu {

Chain::Chain(const std::vector<View>& operands, const std::vector<Link>& links) {
  for (const View& x : operands) widths_.push_back(x.width());
  widest_ = std::max(widest_, std::ranges::max(widths_));
  is_result_.resize(operands.size());

  std::vector<size_t> last_use(kMaxOperands + links.size());
  for (size_t i = 0; i < links.size(); ++i) {
    for (const int term : links[i].terms) last_use[term] = i;
  }
  std::vector<int> place_of = row_major(kMaxOperands), vacant;
  const auto take_register = [&] {
    if (vacant.empty()) return kMaxOperands + registers_++;
    const int place = vacant.back();
    vacant.pop_back();
    return place;
  };
  for (size_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    if (link.target >= 0) is_result_[link.target] = true;
    place_of.push_back(link.target >= 0 ? link.target : take_register());
    Instruction instruction{
        .kernel = link.map->kernel, .count = 1, .places = {place_of.back()}, .width = link.width};
    for (const int term : link.terms) {
      const int place = place_of[term];
      instruction.places[instruction.count++] = place;
      if (place >= kMaxOperands && last_use[term] == i && std::ranges::count(vacant, place) == 0)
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
    if (const int place = instruction.places[0]; place >= kMaxOperands) {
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
  constexpr int64_t kMostBytes = (kMaxRegisters + kMaxOperands) * kLeast * 8;
  static_assert(kBytes <= kMostBytes);
  const int count = static_cast<int>(widths_.size());
  const auto is_scattered = [&](int i) {
    return columns > 1 && operands[i].column != 0 && operands[i].column != widths_[i];
  };
  int slots = registers_;
  Lines places[kMaxOperands + kMaxRegisters];
  for (int i = 0; i < count; ++i) {
    places[i] = operands[i];
    slots += is_scattered(i);
  }
  alignas(64) char registers[kMostBytes];
  if (slots == 0 || (slots == registers_ && rows * columns <= kLeast))
    return run_block(places, registers, kLeast * 8, rows, columns);

  const int64_t block = std::clamp(kBytes / (slots * widest_) / kLeast * kLeast, kLeast, kBlock),
                pitch = block * widest_;
  // A scattered operand is probably a transpose, which goes in squares.
  const int64_t width = std::min(columns, slots > registers_ && rows >= 16 ? kLeast : block),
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
      char* spare = registers + registers_ * pitch;
      for (int i = 0; i < count; ++i) {
        places[i] = in_memory(i);
        if (!is_scattered(i)) continue;
        places[i] = {spare, block_columns * widths_[i], widths_[i]};
        spare += pitch;
        if (is_result_[i]) continue;
        copy_lines(kernels, places[i], in_memory(i), block_rows, block_columns, widths_[i]);
      }
      run_block(places, registers, pitch, block_rows, block_columns,
                columns > 2 * kBlock && slots == registers_);
      for (int i = 0; i < count && slots > registers_; ++i) {
        if (!is_result_[i] || !is_scattered(i)) continue;
        copy_lines(kernels, in_memory(i), places[i], block_rows, block_columns, widths_[i]);
      }
    }
  }
}

}  // namespace tenon::cpu
