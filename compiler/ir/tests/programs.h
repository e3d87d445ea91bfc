// What the tests of the IR build their programs with.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/ops/control.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler::tests {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline Value input(Builder& builder, std::string name, Shape shape,
                   DType dtype = abstract::float32) {
  return builder.input({std::move(name)}, Tensor(dtype, std::move(shape)));
}

inline Program finish(Builder& builder, const Values& results) {
  return builder.finish(std::vector<Output>(results.size()), results);
}

// The operations of main and of its regions, in order.
inline std::vector<std::string> operations_in(const Program& program) {
  std::vector<std::string> names;
  for_each_node(program.main, [&](const Node& node) { names.emplace_back(node.op->name()); });
  return names;
}

#define EXPECT_REFUSED(statement, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Error>(HasSubstr(text)))

}  // namespace tenon::compiler::tests
