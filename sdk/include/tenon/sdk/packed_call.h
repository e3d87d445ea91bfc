// Any packed function as an operation of a traced function.
//
//   // void scale(float* out, const float* x, float by, int64_t n);
//   Array y = call_packed(scale, {result_like(x), x, 2.5, x.dim(0)})[0];
//   // void count(int64_t* total, const float* x, int64_t n);
//   call_packed(count, {writes(total), x, x.dim(0)});
//
// The function borrows dense tensors in the host's memory; one that takes owned tensors gets
// copies. It may be called from any thread that runs the program, so from several at once. A call
// that writes no ref and has results is left out if nothing uses them.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tenon/ffi/function.h"
#include "tenon/sdk/ref.h"

namespace tenon {

// The declared type of a result.
struct ArrayType {
  DType dtype;
  Shape shape;
};

// Room for a result, which the function fills.
inline ArrayType result_like(const Array& x) { return {x.dtype(), x.shape()}; }

// A ref, and what the function does to it. It gets the contents of one that it changes in place.
// Those are logged first, so the change is undone if the run fails or a session is rolled back.
struct RefOperand {
  enum class Effect { kRead, kWrite, kAccumulate };

  Ref ref;
  Effect effect;
};

inline RefOperand reads(Ref ref) { return {std::move(ref), RefOperand::Effect::kRead}; }
inline RefOperand writes(Ref ref) { return {std::move(ref), RefOperand::Effect::kWrite}; }
// It only adds to the contents, so two such calls may run in either order.
inline RefOperand accumulates(Ref ref) { return {std::move(ref), RefOperand::Effect::kAccumulate}; }

// One argument of the function.
struct PackedOperand {
  // A tensor that it only reads. A plain number or a size is passed as a number.
  PackedOperand(Array x) : choice(std::in_place_type<Array>, std::move(x)) {}
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, Dim> || std::same_as<T, Tensor> PackedOperand(
      const T& x)
      : choice(std::in_place_type<Array>, x) {}
  PackedOperand(RefOperand ref) : choice(std::in_place_type<RefOperand>, std::move(ref)) {}
  PackedOperand(ArrayType result) : choice(std::in_place_type<ArrayType>, std::move(result)) {}
  // Anything else, such as text or an object, is passed to every call as it is.
  template <std::same_as<Value> Fixed>
  PackedOperand(Fixed fixed) : choice(std::in_place_type<Value>, std::move(fixed)) {}
  PackedOperand(const char* text) : choice(std::in_place_type<Value>, text) {}
  PackedOperand(const Ref&) = delete;  // Say what it does: reads, writes or accumulates.

  std::variant<Array, RefOperand, ArrayType, Value> choice;
};

// Gives a result for each ArrayType among the operands, and then one for each of `returns`. Those
// declare what the function itself returns: a tensor or a number, or an array of several. They are
// checked in each call, and one of their sizes may be Dim::unknown().
Arrays call_packed(const ffi::Function& function, const std::vector<PackedOperand>& operands,
                   const std::vector<ArrayType>& returns = {});

}  // namespace tenon
