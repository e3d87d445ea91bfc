#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tenon/effects/error.h"

namespace tenon::effects {

template <typename Action>
std::string error_from(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace tenon::effects

#define EXPECT_ERROR(statement, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, error_from([&] { statement; }))
