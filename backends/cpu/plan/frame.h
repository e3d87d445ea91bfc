// What a step runs with.
#pragma once

#include "backends/cpu/function_ref.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/loops/loops.h"
#include "backends/planning/view.h"
#include "tenon/plugins/cache.h"
#include "tenon/plugins/threads.h"

namespace tenon::cpu {

using namespace planning;
using plugins::Share;

inline constexpr int kMaxRank = 8;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// How far a product may round its operands.
enum class Precision { kFloat32, kBfloat16, kInt8 };

// What all the regions of a model share.
struct Engine {
  const Kernels& kernels;
  plugins::Threads team;
  Precision precision;
  plugins::Cache cache = plugins::Cache();
  std::string features = {};                  // As in InstructionSet.
  std::shared_ptr<LoopGenerator> loops = {};  // Null if chains are only interpreted.
};

// The value of a size that is known to be a constant, such as that of weights.
inline int64_t fixed(Size size) { return size.constant().value(); }

// One call of a region.
struct Frame {
  int64_t operator()(Size size) const { return size.at(variables); }

  template <class T = char>
  T* data(const View& x) const {
    return reinterpret_cast<T*>(buffers[x.buffer] + (*this)(x.offset) * x.width());
  }

  // A matrix, or the first matrix of a batch.
  Lines lines(const View& x) const {
    return {.data = data(x),
            .row = (*this)(x.strides.end()[-2]) * x.width(),
            .column = (*this)(x.strides.back()) * x.width()};
  }

  // As many bytes as the step asked for, aligned to 64.
  template <class T = float>
  T* scratch(const Share& share) const {
    return reinterpret_cast<T*>(scratch_start + share.worker() * scratch_pitch);
  }

  const Kernels& kernels;
  const plugins::Threads& team;
  const int64_t* variables;
  char* const* buffers;
  char* scratch_start;
  int64_t scratch_pitch;
};

}  // namespace tenon::cpu
