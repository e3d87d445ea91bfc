#pragma once

#include "runtime/state/ref.h"
#include "sdk/src/turns.h"
#include "tenon/sdk/ref.h"

namespace tenon::internal {

struct RefImpl {
  explicit RefImpl(RefOptions given) : options(std::move(given)) {}
  RefImpl(RefOptions given, const Tensor& initial);

  Tensor read() const;

  RefOptions options;

  // The rest is empty for one that was made in a traced function.
  std::optional<runtime::Ref> stored;  // Needs a turn.
  const Turns turns{"ref"};
  DType dtype;
  Shape sizes;  // Unknown for those that may grow.
};

}  // namespace tenon::internal
