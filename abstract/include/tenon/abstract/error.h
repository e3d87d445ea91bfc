#pragma once

#include <stdexcept>

namespace tenon::abstract {

// What every function of this library throws when it cannot give an answer.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tenon::abstract
