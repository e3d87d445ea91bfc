// What the process that runs the plugin shares with the one that watches it, and so outlives a
// crash.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace tenon::conformance {

template <size_t kCapacity>
struct Note {
  void operator=(std::string_view value) { size = value.copy(letters, kCapacity); }
  std::string_view text() const { return {letters, std::min(size, kCapacity)}; }

  size_t size;
  char letters[kCapacity];
};

struct Ledger {
  static constexpr size_t kMostFamilies = 1024;

  void enter(std::string_view next) {
    stage = next;
    ++heartbeat;
  }

  std::atomic<uint64_t> heartbeat;
  Note<256> stage;   // What the plugin is doing: "while compiling".
  Note<256> name;    // Of the case; empty outside one.
  Note<8192> scene;  // The region and the call, for the report.

  size_t family;   // The one being tried.
  size_t culprit;  // The family of the operation, when a region has one node; else `family`.
  bool failed[kMostFamilies];
  uint64_t passed_dtypes[kMostFamilies];  // A bit for each of abstract::all_dtypes().
  int regions, calls, failures;
  bool finished;
};

}  // namespace tenon::conformance
