#pragma once

#include <atomic>
#include <memory>

#include "sdk/src/errors.h"

namespace tenon::internal {

// Lets one call use an object, or many that only read it. Another call fails instead of waiting,
// because the first may be below it on the same thread, or need a lock that it holds, as Python's.
class Turns {
  struct End {
    void operator()(std::atomic<int>* users) const {
      users->fetch_sub(weight, std::memory_order_release);
    }
    int weight;
  };

 public:
  using Turn = std::unique_ptr<std::atomic<int>, End>;

  explicit Turns(const char* noun) : noun_(noun) {}

  [[nodiscard]] Turn take() const { return enter(kAlone, 1); }
  [[nodiscard]] Turn share() const { return enter(1, kAlone); }

 private:
  static constexpr int kAlone = 1 << 30;

  Turn enter(int weight, int too_many) const {
    for (int users = 0; users < too_many;) {
      if (users_.compare_exchange_weak(users, users + weight, std::memory_order_acquire)) {
        return Turn(&users_, {weight});
      }
    }
    fail("RuntimeError",
         "the {0} is already in use by another call\n  give each thread a {0} of its own", noun_);
  }

  const char* noun_;
  mutable std::atomic<int> users_ = 0;
};

}  // namespace tenon::internal
