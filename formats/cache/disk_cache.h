// A folder of entries that processes share. Threads may share the object too.
//
// KEY.entry holds the bytes, and then a digest of them and of the key. It appears whole or not at
// all, and is never written again, so any number of processes may write and map at once.
//
// Hashing a model takes longer than all the rest of a warm load. So NAME.digest notes the digest of
// a file, be it an entry or a model, with the file's stamp: its inode, size and times. The file is
// hashed again only when its stamp has changed, as any write makes it. An entry's note also has the
// time of its last use.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

#include "formats/mapped_file.h"

namespace tenon::formats {

class DiskCache {
 public:
  struct Entry {
    std::string_view bytes;
    std::shared_ptr<const MappedFile> file;
  };

  // Makes the folder if need be, and throws ffi::Error if it cannot.
  DiskCache(const std::string& folder, uint64_t most_bytes);

  // Nothing if the entry is absent or damaged.
  std::optional<Entry> find(std::string_view key);
  // Makes room by removing what was used longest ago. Nothing if the entry cannot be kept.
  std::optional<Entry> keep(std::string_view key, std::string_view bytes);
  // Why the first entry that was not kept was not. Empty if all were.
  std::string problem() const;

  // A short text that stands for the bytes. It is quick if they lie in a MappedFile with a note.
  std::string fingerprint(std::string_view bytes);

 private:
  // Of the start of a file, through the note of that name.
  std::string noted_digest(const std::string& name, const MappedFile& file, size_t bytes) const;
  void count_written(uint64_t bytes);

  std::filesystem::path folder_;
  uint64_t most_bytes_;

  mutable std::mutex mutex_;
  std::string problem_;
  std::map<std::string, std::string> digests_;  // Of the files that were seen, by their stamps.
  std::optional<uint64_t> room_;  // What may be written before the folder is measured again.
};

}  // namespace tenon::formats
