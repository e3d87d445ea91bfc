#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "abstract/src/checked.h"
#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

enum class Opcode { constant, symbol, add, multiply, floor_div, mod, min, max, broadcast };

// Instruction i writes register i. `a` is a constant, a symbol's position, or a register like `b`.
struct Instruction {
  Opcode opcode;
  int64_t a;
  int64_t b = 0;

  auto operator<=>(const Instruction&) const = default;
};

Opcode opcode_of(AtomKind kind) {
  switch (kind) {
    case AtomKind::floor_div:
      return Opcode::floor_div;
    case AtomKind::mod:
      return Opcode::mod;
    case AtomKind::min:
      return Opcode::min;
    case AtomKind::max:
      return Opcode::max;
    default:
      return Opcode::broadcast;
  }
}

class Assembler {
 public:
  Assembler(const std::vector<std::string>& symbols, std::vector<Instruction>& instructions)
      : instructions_(instructions) {
    for (size_t i = 0; i < symbols.size(); ++i) positions_.emplace(symbols[i], i);
  }

  int64_t compile(const Dim& dim) {
    if (dim.constant()) return emit({Opcode::constant, *dim.constant()});
    if (dim.is_unknown()) throw Error("cannot evaluate an unknown size");
    if (const auto found = compiled_.find(dim); found != compiled_.end()) return found->second;
    return compiled_[dim] = fold(Opcode::add, Polynomial::of(dim)->terms);
  }

 private:
  int64_t compile(const Term& term) {
    if (term.factors.empty()) return emit({Opcode::constant, term.coefficient});
    const int64_t product = fold(Opcode::multiply, term.factors);
    if (term.coefficient == 1) return product;
    return emit({Opcode::multiply, product, emit({Opcode::constant, term.coefficient})});
  }

  int64_t compile(const Factor& factor) {
    if (factor->kind != AtomKind::symbol) return fold(opcode_of(factor->kind), factor->operands);
    const auto found = positions_.find(factor->name);
    if (found == positions_.end()) throw Error("the size \"" + factor->name + "\" has no value");
    return emit({Opcode::symbol, found->second});
  }

  template <class T>
  int64_t fold(Opcode opcode, const std::vector<T>& items) {
    int64_t result = compile(items[0]);
    for (size_t i = 1; i < items.size(); ++i) result = emit({opcode, result, compile(items[i])});
    return result;
  }

  int64_t emit(Instruction instruction) {
    const auto [entry, is_new] = emitted_.emplace(instruction, instructions_.size());
    if (is_new) instructions_.push_back(instruction);
    return entry->second;
  }

  std::vector<Instruction>& instructions_;
  std::unordered_map<std::string, int64_t> positions_;
  std::unordered_map<Dim, int64_t> compiled_;
  std::map<Instruction, int64_t> emitted_;
};

int64_t execute(const Instruction& instruction, const int64_t* symbols, const int64_t* registers) {
  if (instruction.opcode == Opcode::constant) return instruction.a;
  if (instruction.opcode == Opcode::symbol) return symbols[instruction.a];
  const int64_t a = registers[instruction.a];
  const int64_t b = registers[instruction.b];
  switch (instruction.opcode) {
    case Opcode::add:
      return checked_add(a, b);
    case Opcode::multiply:
      return checked_multiply(a, b);
    case Opcode::floor_div:
      return checked_floor_div(a, b);
    case Opcode::mod:
      return checked_mod(a, b);
    case Opcode::min:
      return std::min(a, b);
    case Opcode::max:
      return std::max(a, b);
    default:
      return a == 1 ? b : a;
  }
}

}  // namespace

struct DimEvaluator::Program {
  size_t symbol_count;
  std::vector<Instruction> instructions;
  std::vector<int64_t> results;  // The register of each dim.
};

DimEvaluator::DimEvaluator(const std::vector<std::string>& symbols, const std::vector<Dim>& dims) {
  Program program{symbols.size(), {}, {}};
  Assembler assembler(symbols, program.instructions);
  for (const Dim& dim : dims) program.results.push_back(assembler.compile(dim));
  storage_size_ = dims.size() + program.instructions.size();
  program_ = std::make_shared<const Program>(std::move(program));
}

std::span<const int64_t> DimEvaluator::evaluate(std::span<const int64_t> symbol_values,
                                                std::span<int64_t> storage) const {
  if (!program_) return {};
  const auto& [symbol_count, instructions, results] = *program_;
  if (symbol_values.size() < symbol_count || storage.size() < storage_size_) {
    throw Error("evaluating these sizes takes " + std::to_string(symbol_count) +
                " symbol values and storage for " + std::to_string(storage_size_) + " integers");
  }
  int64_t* registers = storage.data() + results.size();
  for (size_t i = 0; i < instructions.size(); ++i) {
    registers[i] = execute(instructions[i], symbol_values.data(), registers);
  }
  for (size_t i = 0; i < results.size(); ++i) storage[i] = registers[results[i]];
  return storage.first(results.size());
}

}  // namespace tenon::abstract
