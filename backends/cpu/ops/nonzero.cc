// `nonzero`, which counts before it can ask for its result.
#include <cstring>

#include "backends/cpu/plan/lowering.h"

namespace tenon::cpu {
namespace {

// `mask` has the bits of an element that count, which for a float leaves out the sign.
template <class Bits>
void find_nonzero(const plugins::Call& call, uint64_t mask) {
  const auto* const data = static_cast<const char*>(call.input(0).data());
  const auto is_set = [data, own = static_cast<Bits>(mask)](int64_t i) {
    Bits bits;
    std::memcpy(&bits, data + i * sizeof bits, sizeof bits);
    return (bits & own) != 0;
  };
  int64_t count = 0;
  for (int64_t i = 0, size = call.input(0).size(); i < size; ++i) count += is_set(i);
  auto* const positions = static_cast<int64_t*>(call.allocate_output(0, {count}).data());
  // Each position is written, and kept only if it is wanted, since a branch would be a guess.
  for (int64_t i = 0, found = 0; found < count; ++i) {
    positions[found] = i;
    found += is_set(i);
  }
}

plugins::Region compile_nonzero(const Graph& graph) {
  if (graph.outputs.empty()) return {[](const plugins::Call&) {}};
  const DType dtype = graph.operand(graph.nodes[0], 0).dtype;
  const bool is_float = dtype.code == kDLFloat || dtype == ffi::bfloat16;
  const uint64_t mask = ~uint64_t{0} >> (64 - dtype.bits + is_float);
  const auto find = dtype.bits == 8    ? find_nonzero<uint8_t>
                    : dtype.bits == 16 ? find_nonzero<uint16_t>
                    : dtype.bits == 32 ? find_nonzero<uint32_t>
                                       : find_nonzero<uint64_t>;
  return {[find, mask](const plugins::Call& call) {
    constexpr int kNodes[] = {0};
    call.step("nonzero", kNodes, [&] { find(call, mask); });
  }};
}

const char* decline_nonzero(const Graph& graph, const Node& node) {
  return element_of(graph.operand(node, 0).dtype) ? nullptr : "no kernel for this dtype";
}

constexpr Operation kNonzeroOperations[] = {
    {.name = "nonzero", .decline = decline_nonzero, .compile_alone = compile_nonzero},
};

}  // namespace

Operations nonzero_operations() { return kNonzeroOperations; }

}  // namespace tenon::cpu
