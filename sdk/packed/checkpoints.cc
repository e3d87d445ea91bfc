// What text generation needs of a checkpoint, beside its model.
#include "formats/checkpoints/checkpoints.h"

#include "sdk/packed/conversions.h"
#include "sdk/src/errors.h"

namespace tenon::packed {
namespace {

ffi::Map gguf_metadata(const std::string& path) {
  const auto value_of = []<class T>(const T& setting) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return Value();
    } else {
      return Value(setting);
    }
  };
  std::vector<ffi::Map::Entry> entries;
  for (const auto& entry :
       internal::translated([&] { return formats::read_gguf_metadata(path); })) {
    entries.emplace_back(entry.first, std::visit(value_of, entry.second));
  }
  return ffi::Map(entries);
}

}  // namespace

void add_checkpoints(Table& table) { table.emplace_back("gguf_metadata", gguf_metadata); }

}  // namespace tenon::packed
