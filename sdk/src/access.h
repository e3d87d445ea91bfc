#pragma once

#include <utility>

#include "tenon/sdk/types.h"

namespace tenon::internal {

struct Access {
  template <class Handle, class Pointer>
  static Handle make(Pointer impl) {
    return Handle(std::move(impl));
  }
  template <class Handle>
  static auto& impl(const Handle& handle) {
    return *handle.impl_;
  }
};

// What lies behind a Model or a Session.
template <class Handle>
auto& impl_of(const Handle& handle) {
  return Access::impl(handle);
}

}  // namespace tenon::internal
