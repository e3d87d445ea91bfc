#pragma once

#include <stdexcept>

namespace tenon::effects {

// What this library throws when it refuses a request.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tenon::effects
