#pragma once

#include <cstdint>
#include <filesystem>

namespace tenon::formats {

// Each follows a digest, in the name of one of the cache's files.
inline constexpr char kEntryExtension[] = ".entry", kNoteExtension[] = ".digest";

// Removes the entries and notes that were used longest ago, until the rest hold at most `bytes`,
// and what writers that died have left. Returns what the rest hold. No other file is counted or
// touched.
uint64_t evict(const std::filesystem::path& folder, uint64_t bytes);

}  // namespace tenon::formats
