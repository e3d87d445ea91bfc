#pragma once

#include <memory>
#include <string>

#include "tenon/sdk/array.h"

namespace tenon {

struct RefOptions {
  std::string name;                   // What a traced model calls this state.
  std::vector<int64_t> growing = {};  // The axes whose sizes may change.
};

class Ref;
using NamedRefs = std::map<std::string, Ref>;

namespace detail {
// A ref as one of a transform's arguments, and back.
Array leaf_of(const Ref& ref);
Ref ref_of(const Array& leaf, const Ref& like);
}  // namespace detail

// The only mutable tensor. Copies are the same ref. Threads may read it at once, but a call fails
// that overlaps one that writes it.
//
// One made outside a traced function keeps its contents between calls, and a call that fails leaves
// it as it was. One made inside lives for that call, and cannot be returned.
class Ref {
 public:
  explicit Ref(const Tensor& initial, RefOptions options = {});  // Copies.
  explicit Ref(const Array& initial, RefOptions options = {});

  DType dtype() const;
  Shape shape() const;
  const std::string& name() const;

  // ---- Outside a traced function. Both copy. ----

  Tensor read() const;
  void write(const Tensor& contents) const;

  // ---- Inside one. A value broadcasts, but one set whole gives the growing axes its sizes. ----

  Array get(const Indices& indices = {}) const;
  Array operator[](const Index& index) const { return get({index}); }
  operator Array() const { return get(); }

  void set(const Array& value, const Indices& indices = {}) const;
  void add(const Array& value, const Indices& indices = {}) const;
  // Returns what was there.
  Array swap(const Array& value, const Indices& indices = {}) const;
  // Concatenates onto a growing axis; by default, the first of them.
  void append(const Array& value, std::optional<int64_t> axis = std::nullopt) const;
  // The final contents of a ref that was made here. It cannot be used afterwards.
  Array freeze() const;

 private:
  friend class internal::Trace;
  friend Ref detail::ref_of(const Array& leaf, const Ref& like);
  Ref() = default;

  std::shared_ptr<const internal::RefImpl> impl_;
  Array traced_;  // Null for one that was made outside.
};

}  // namespace tenon
