// What a model and a session say of where their time and memory go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

// An operation that runs in the plain loops of the `reference` backend, since no other takes it.
struct Fallback {
  std::string operation;  // Such as "matmul".
  std::string node;       // The name of the model's node that it comes from. It may be empty.
  std::string type;       // Of its result, or of what it writes, such as "f64[batch, 384]".
  std::string reason;     // What each backend that was asked has said.
};

// One step of a run, such as a product with its bias and activation.
struct ProfileRow {
  std::string kind;                     // The backend's word for the step.
  std::string backend;                  // Or "host", for Tenon's own copies and writes to state.
  std::vector<std::string> operations;  // Those that it covers.
  std::vector<std::string> nodes;       // The names of the model's nodes that they come from.
  std::vector<std::string> inputs;      // In its first call, such as "f32[1, 384]".
  std::vector<std::string> outputs;
  int64_t calls = 0;   // More than one inside a loop.
  double seconds = 0;  // Of all of its calls.
};

// Bytes, on the host and on devices together. The first three are the working memory of the model's
// latest run, which its sessions share.
struct MemoryUse {
  size_t arena = 0;      // Values between regions, as planned for the latest shapes.
  size_t unshared = 0;   // What those values would take if none reused another's place.
  size_t workspace = 0;  // What the backends have asked for inside their regions.
  size_t state = 0;      // With what it shares with forks.
  size_t log = 0;        // What the live checkpoints hold.
  size_t total = 0;      // What the session itself has allocated: see Options::memory_budget.
};

}  // namespace tenon
