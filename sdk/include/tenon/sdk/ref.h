#pragma once

#include <memory>
#include <string>

#include "tenon/sdk/array.h"

namespace tenon {

struct RefOptions {
  std::string name;                   // What a traced model calls this state.
  std::vector<int64_t> growing = {};  // The axes whose sizes may change.
};

// The only mutable tensor. Copies are the same ref, and one thread uses it at a time.
//
// One made outside a traced function keeps its contents between calls, and a call that fails leaves
// it as it was. One made inside lives for that call, and cannot be returned.
class Ref {
 public:
  struct Impl;

  explicit Ref(const Tensor& initial, RefOptions options = {});  // Copies.
  explicit Ref(const Array& initial, RefOptions options = {});

  DType dtype() const;
  Shape shape() const;
  const std::string& name() const;

  // ---- Outside a traced function. Both copy. ----

  Tensor read() const;
  void write(const Tensor& contents) const;

  // ---- Inside one. A value broadcasts to what the indices select. ----

  Array get(const Indices& indices = {}) const;
  Array operator[](const Index& index) const { return get({index}); }
  operator Array() const { return get(); }

  void set(const Array& value) const { set({}, value); }
  void set(const Indices& indices, const Array& value) const;
  void add(const Array& value) const { add({}, value); }
  void add(const Indices& indices, const Array& value) const;
  // Returns what was there.
  Array swap(const Indices& indices, const Array& value) const;
  // Concatenates onto a growing axis; by default, the first of them.
  void append(const Array& value, std::optional<int64_t> axis = std::nullopt) const;
  // The final contents of a ref that was made here. It cannot be used afterwards.
  Array freeze() const;

  // A ref as one of a transform's arguments, and back. Used by tenon/sdk/tree.h.
  Array as_leaf() const;
  static Ref from_leaf(const Array& leaf, const Ref& like);

 private:
  friend class internal::Trace;
  Ref() = default;

  std::shared_ptr<const Impl> impl_;
  Array traced_;  // Null for one that was made outside.
};

}  // namespace tenon
