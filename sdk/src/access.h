#pragma once

#include <utility>

#include "tenon/sdk/session.h"

namespace tenon::internal {

struct Access {
  template <class Handle, class Pointer>
  static Handle make(Pointer impl) {
    return Handle(std::move(impl));
  }
  template <class Names, class Values>
  static Outputs outputs(Names names, Values values) {
    return Outputs(std::move(names), std::move(values));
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
