// Terms as what the operations take. Each function throws for a term of the wrong kind.
#pragma once

#include "compiler/infer/term.h"
#include "compiler/numpy/promotion.h"
#include "compiler/ops/indexing.h"
#include "tenon/abstract/promotion.h"

namespace tenon::compiler {

// The dtype and the shape of a number. That of a literal is weak.
abstract::Tensor number_type(const Type& known);
abstract::Promoted promoted_type(std::span<const Term> numbers,
                                 numpy::Domain domain = numpy::Domain::kAny);

// A tensor as it is, or a literal in its usual dtype: bool, i64 or f32.
Value to_tensor(Builder& builder, const Term& term);
// Any number, converted. An integer literal must fit.
Value to_tensor(Builder& builder, const Term& term, DType dtype);
Values to_tensors(Builder& builder, std::span<const Term> terms, DType dtype);
// A literal takes `dtype` if promotion allows that. A tensor keeps its own.
Value to_tensor_like(Builder& builder, const Term& term, DType dtype);
// A tensor, a ref or a run-time list.
Value to_leaf(Builder& builder, const Term& term);
Value to_ref(const Term& term);
Value to_predicate(Builder& builder, const Term& term);

// The value of an integer literal, which may be an expression over sizes.
std::optional<Dim> literal_size(const Term& term);
// These take integer tensors too, whose elements then become symbols.
Dim to_size(const Term& term);
Shape to_sizes(const Term& term);  // One size counts as a list of one.
int64_t to_integer(const Term& term);
Integers to_integers(const Term& term);

double to_real(const Term& term);
std::string to_text(const Term& term);
DType to_dtype(const Term& term);
Subscripts to_subscripts(Builder& builder, std::span<const Term> terms);

}  // namespace tenon::compiler
