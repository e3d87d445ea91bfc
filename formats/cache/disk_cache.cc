#include "formats/cache/disk_cache.h"

#include <algorithm>
#include <fstream>
#include <thread>

#include "formats/atomic_file.h"
#include "formats/cache/digest.h"
#include "formats/cache/eviction.h"
#include "tenon/ffi/error.h"

namespace tenon::formats {
namespace {

namespace fs = std::filesystem;

// Fewer bytes are hashed sooner than a note of them is read.
constexpr size_t kLeastNoted = 64 << 10;
// An entry's own digest, and its note.
constexpr size_t kEntryOverhead = 3 * kDigestLength;

// What follows an entry's bytes. The key is in it, so that a renamed entry is a damaged one.
std::string seal(const std::string& name, const std::string& digest) {
  return digest_of("tenon cache 1 " + name + digest);
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, uint64_t most_bytes)
    : folder_(fs::absolute(folder)), most_bytes_(most_bytes) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) {
    throw ffi::Error("OSError", "cannot use \"" + folder + "\" as a cache: " + error.message());
  }
}

std::optional<DiskCache::Entry> DiskCache::find(std::string_view key) try {
  const std::string name = digest_of(key);
  const auto file = MappedFile::open(folder_ / (name + kEntryExtension));
  if (file->bytes().size() < kDigestLength) return std::nullopt;
  const size_t size = file->bytes().size() - kDigestLength;
  if (file->bytes().substr(size) != seal(name, noted_digest(name, *file, size)))
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(folder_ / (name + kNoteExtension), fs::file_time_type::clock::now(), ignored);
  return Entry{file->bytes().substr(0, size), file};
} catch (const ffi::Error&) {
  return std::nullopt;
}

std::optional<DiskCache::Entry> DiskCache::keep(std::string_view key, std::string_view bytes) try {
  if (bytes.size() + kEntryOverhead > most_bytes_) {
    throw ffi::Error("OSError", "an entry of " + std::to_string(bytes.size()) +
                                    " bytes is beyond the limit of " + std::to_string(most_bytes_));
  }
  const std::string name = digest_of(key);
  const fs::path path = folder_ / (name + kEntryExtension);
  std::error_code ignored;
  fs::remove(path, ignored);  // A damaged one may be read-only, or a link.
  AtomicFile file(path);
  file.write(bytes);
  file.write(seal(name, digest_of(bytes)));
  file.commit();
  // So that the file has a stamp, and the next process need not hash it.
  if (bytes.size() >= kLeastNoted) std::this_thread::sleep_for(MappedFile::kTick);
  std::optional<Entry> entry = find(key);
  count_written(bytes.size() + kEntryOverhead);
  return entry;
} catch (const ffi::Error& error) {
  const std::lock_guard lock(mutex_);
  if (problem_.empty()) problem_ = error.message();
  return std::nullopt;
}

std::string DiskCache::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

std::string DiskCache::fingerprint(std::string_view bytes) {
  const auto file = bytes.size() < kLeastNoted ? nullptr : MappedFile::that_holds(bytes);
  if (!file) return digest_of(bytes);
  const std::string place = " " + std::to_string(bytes.data() - file->bytes().data()) + " " +
                            std::to_string(bytes.size());
  const std::lock_guard lock(mutex_);
  const auto known = digests_.find(file->stamp());
  if (known != digests_.end()) return known->second + place;
  const std::string digest = noted_digest(digest_of(file->stamp()), *file, file->bytes().size());
  return digests_.emplace(file->stamp(), digest).first->second + place;
}

// A note has a digest of its own, so one that is torn or damaged is only a note that is missing.
std::string DiskCache::noted_digest(const std::string& name, const MappedFile& file,
                                    size_t bytes) const {
  const fs::path path = folder_ / (name + kNoteExtension);
  const auto note_of = [&](const std::string& digest) {
    return digest + digest_of(file.stamp() + digest);
  };
  std::string note(2 * kDigestLength, ' ');
  std::ifstream(path).read(note.data(), std::ssize(note));
  std::string digest = note.substr(0, kDigestLength);
  if (note == note_of(digest)) return digest;

  digest = digest_of_mapping(file.bytes().substr(0, bytes));
  if (file.is_settled()) std::ofstream(path) << note_of(digest);
  return digest;
}

// Other processes write too, so the folder is measured again after each small part of the limit.
void DiskCache::count_written(uint64_t bytes) {
  constexpr uint64_t kParts = 64;
  const std::lock_guard lock(mutex_);
  if (room_ && bytes <= *room_) {
    *room_ -= bytes;
  } else {
    room_ = std::min(most_bytes_ - evict(folder_, most_bytes_), most_bytes_ / kParts);
  }
}

}  // namespace tenon::formats
