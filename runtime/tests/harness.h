// Builds small programs, and runs them on each backend in turn.
#pragma once

#include <gtest/gtest.h>

#include "compiler/ops/control.h"
#include "compiler/ops/lists.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "runtime/session.h"

namespace tenon::runtime::tests {

using namespace compiler;
using Floats = std::vector<float>;
using Inputs = std::vector<ffi::Value>;

Value input(Builder& builder, std::string name, Shape shape, DType dtype = abstract::float32);
Value state(Builder& builder, std::string name, Shape shape);

ffi::Tensor floats(const Floats& values);
ffi::Tensor floats(const Floats& values, const Integers& shape);
ffi::Tensor integer(int64_t value);
Floats floats_of(ffi::ValueView value);

std::vector<ffi::Value> run_all(Session& session, const Inputs& inputs);
// The first output.
Floats run(Session& session, const Inputs& inputs);
// What `action` throws, or else "".
std::string error_of(const std::function<void()>& action);

const Environment& environment();
std::shared_ptr<const Model> compile(Program program, const std::string& backend,
                                     const BackendOptions& options = {},
                                     StateUse use = StateUse::kSessions);
Program build(const std::function<Values(Builder&)>& body);

// The parameter is the backend that is asked first and then, after "_without_", the operations that
// it leaves to the others, so that values cross between memories.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  std::string backend() const { return GetParam().substr(0, GetParam().find('_')); }
  Session session(const std::function<Values(Builder&)>& body) const {
    return Session(compile(build(body), backend()));
  }
};

#define EXPECT_FAILS(statement, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, error_of([&] { statement; }))

inline const auto kBackends = testing::Values("reference", "cpu", "opaque",
                                              "opaque_without_add_slice", "opaque_without_store");

#define ON_EACH_BACKEND(Suite) \
  using Suite = OnBackend;     \
  INSTANTIATE_TEST_SUITE_P(Each, Suite, kBackends, [](const auto& each) { return each.param; })

}  // namespace tenon::runtime::tests
