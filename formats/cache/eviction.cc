#include "formats/cache/eviction.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "formats/atomic_file.h"
#include "formats/cache/digest.h"

namespace tenon::formats {
namespace {

namespace fs = std::filesystem;

// An entry with its note, or a note alone.
struct Item {
  fs::file_time_type used = fs::file_time_type::min();
  uint64_t bytes = 0;
  std::vector<fs::path> files;
};

bool is_own(const fs::path& file) {
  const std::string stem = file.stem();
  return (file.extension() == kEntryExtension || file.extension() == kNoteExtension) &&
         stem.size() == kDigestLength && stem.find_first_not_of("0123456789abcdef") == stem.npos;
}

// Other processes add and remove files meanwhile, so a file that cannot be read is passed over.
std::vector<Item> list_items(const fs::path& folder) {
  constexpr std::chrono::hours kLongestWrite{1};
  std::map<fs::path, Item> by_stem;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    std::error_code no_time, no_size;
    const fs::file_time_type written = file.last_write_time(no_time);
    const uint64_t bytes = file.file_size(no_size);
    if (no_time || no_size) continue;
    if (AtomicFile::is_temporary(file.path().filename().string()) &&
        fs::file_time_type::clock::now() - written > kLongestWrite) {
      fs::remove(file.path(), ignored);
    }
    if (!is_own(file.path())) continue;
    Item& item = by_stem[file.path().stem()];
    item.used = std::max(item.used, written);
    item.bytes += bytes;
    item.files.push_back(file.path());
  }
  std::vector<Item> items;
  for (auto& [stem, item] : by_stem) items.push_back(std::move(item));
  return items;
}

}  // namespace

uint64_t evict(const fs::path& folder, uint64_t bytes) {
  std::vector<Item> items = list_items(folder);
  std::ranges::sort(items, {}, &Item::used);
  uint64_t held = 0;
  for (const Item& item : items) held += item.bytes;
  for (const Item& item : items) {
    if (held <= bytes) break;
    std::error_code ignored;
    for (const fs::path& file : item.files) fs::remove(file, ignored);
    held -= item.bytes;
  }
  return held;
}

}  // namespace tenon::formats
