#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "tenon/ffi/error.h"

namespace tenon::ffi {

// "Kind: what()" of the Error that `body` throws.
template <class Body>
std::string failure_of(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return std::string(error.kind()) + ": " + error.what();
  }
  return "no error";
}

}  // namespace tenon::ffi

#define FAILURE(...) ::tenon::ffi::failure_of([&] { (void)(__VA_ARGS__); })
