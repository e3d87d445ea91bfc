#include "formats/checkpoints/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>

#include "formats/confined_path.h"
#include "formats/mapped_file.h"

namespace tenon::formats::checkpoints {
namespace {

using compiler::fail;

constexpr uint64_t kLongestGgufHeader = 128 << 20, kMostGgufEntries = 65536,
                   kLongestGgufList = 4 << 20;
constexpr uint32_t kMostGgufAxes = 4;

// The kinds of a value of the metadata.
enum class GgufKind : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kList,
  kUint64,
  kInt64,
  kFloat64,
};

struct GgufType {
  uint32_t code;
  std::string_view name;
  std::optional<abstract::DType> dtype = {};  // None for a type that is not supported.
  std::string_view blocks = {};               // The name of its BlockFormat.
};

// clang-format off
constexpr GgufType kGgufTypes[] = {
    {0, "F32", abstract::float32},
    {1, "F16", abstract::float16},
    {30, "BF16", abstract::bfloat16},
    {2, "Q4_0", abstract::uint8, "q4_0"},
    {3, "Q4_1", abstract::uint8, "q4_1"},
    {6, "Q5_0", abstract::uint8, "q5_0"},
    {7, "Q5_1", abstract::uint8, "q5_1"},
    {8, "Q8_0", abstract::uint8, "q8_0"},
    {12, "Q4_K", abstract::uint8, "q4_k"},
    {13, "Q5_K", abstract::uint8, "q5_k"},
    {14, "Q6_K", abstract::uint8, "q6_k"},
    {9, "Q8_1"}, {10, "Q2_K"}, {11, "Q3_K"}, {15, "Q8_K"}, {16, "IQ2_XXS"}, {17, "IQ2_XS"},
    {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"}, {21, "IQ3_S"}, {22, "IQ2_S"}, {23, "IQ4_XS"},
    {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"}, {29, "IQ1_M"}, {34, "TQ1_0"},
    {35, "TQ2_0"}, {39, "MXFP4"}, {40, "NVFP4"},
};
// clang-format on

const GgufType& gguf_type(uint32_t code, std::string_view tensor) {
  const auto found = std::ranges::find(kGgufTypes, code, &GgufType::code);
  const bool is_known = found != std::end(kGgufTypes);
  if (is_known && found->dtype) return *found;
  std::string supported;
  for (const GgufType& type : kGgufTypes) {
    if (type.dtype) supported += fmt::format(" {}", type.name);
  }
  fail("tensor {} has the type {}, which is not supported\n  take a file with only these:{}",
       in_quotes(tensor), is_known ? std::string(found->name) : std::to_string(code), supported);
}

// Reads a header from its start. No count in it is believed before its bytes have been seen.
class GgufHeader {
 public:
  explicit GgufHeader(std::string_view file) : file_(file) {
    if (!is_gguf(file)) fail("it is not a GGUF file");
    take(4);
    const auto version = read<uint32_t>();
    if (version != 0 && version % 0x10000 == 0) fail("big-endian GGUF is not supported");
    if (version != 2 && version != 3)
      fail("GGUF version {} is not supported, only 2 and 3", version);
    tensor_count = read_count("tensors", kMostGgufEntries);
    key_count_ = read_count("keys", kMostGgufEntries);
  }

  SettingValues read_metadata(bool with_tokenizer) {
    SettingValues values;
    for (uint64_t i = 0; i < key_count_; ++i) {
      const std::string_view key = read_string();
      const auto kind = read<GgufKind>();
      Setting value = kind == GgufKind::kList
                          ? read_list(with_tokenizer || !key.starts_with("tokenizer."))
                          : read_scalar(kind);
      if (!values.emplace(key, std::move(value)).second)
        fail("it has the key {} twice", in_quotes(key));
    }
    return values;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view read_string() { return take(read<uint64_t>()); }
  uint64_t position() const { return position_; }

  uint64_t tensor_count = 0;

 private:
  std::string_view take(uint64_t length) {
    if (length > file_.size() - position_) fail("the file is cut short within its header");
    if (position_ + length > kLongestGgufHeader) {
      fail("its header is longer than the limit of {} MiB", kLongestGgufHeader >> 20);
    }
    position_ += length;
    return file_.substr(position_ - length, length);
  }

  uint64_t read_count(std::string_view what, uint64_t most) {
    const auto count = read<uint64_t>();
    if (count > most) fail("its header claims {} {}, and the limit is {}", count, what, most);
    return count;
  }

  Setting read_scalar(GgufKind kind) {
    switch (kind) {
      case GgufKind::kUint8:
        return int64_t{read<uint8_t>()};
      case GgufKind::kInt8:
        return int64_t{read<int8_t>()};
      case GgufKind::kUint16:
        return int64_t{read<uint16_t>()};
      case GgufKind::kInt16:
        return int64_t{read<int16_t>()};
      case GgufKind::kUint32:
        return int64_t{read<uint32_t>()};
      case GgufKind::kInt32:
        return int64_t{read<int32_t>()};
      case GgufKind::kUint64:
        return static_cast<int64_t>(std::min<uint64_t>(read<uint64_t>(), INT64_MAX));
      case GgufKind::kInt64:
        return read<int64_t>();
      case GgufKind::kFloat32:
        return double{read<float>()};
      case GgufKind::kFloat64:
        return read<double>();
      case GgufKind::kBool:
        return read<uint8_t>() != 0;
      case GgufKind::kString:
        return std::string(read_string());
      case GgufKind::kList:
        fail("its metadata has a list of lists, which is not supported");
    }
    fail("its metadata has a value of the unknown type {}", static_cast<uint32_t>(kind));
  }

  double read_number(GgufKind kind) {
    const Setting value = read_scalar(kind);
    if (const auto* flag = std::get_if<bool>(&value)) return *flag;
    if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
    return std::get<double>(value);
  }

  // Null if it is not kept.
  Setting read_list(bool is_kept) {
    const auto kind = read<GgufKind>();
    const uint64_t count = read_count("items in a list", kLongestGgufList);
    list_items_ += count;
    if (list_items_ > kLongestGgufList) {
      fail("its lists have more items than the limit of {}", kLongestGgufList);
    }
    const auto items = [&]<class T>(std::vector<T> kept, auto read_item) -> Setting {
      for (uint64_t i = 0; i < count; ++i) {
        const auto item = read_item();
        if (is_kept) kept.emplace_back(item);
      }
      return is_kept ? Setting(std::move(kept)) : Setting();
    };
    if (kind == GgufKind::kString) {
      return items(std::vector<std::string>(), [&] { return read_string(); });
    }
    return items(std::vector<double>(), [&] { return read_number(kind); });
  }

  std::string_view file_;
  uint64_t position_ = 0, key_count_ = 0, list_items_ = 0;
};

struct GgufEntry {
  std::string_view name;
  StoredWeights weights;  // Without its data.
  uint64_t offset, bytes;
};

GgufEntry read_gguf_entry(GgufHeader& header, uint64_t file_size) {
  GgufEntry entry{.name = header.read_string()};
  const auto rank = header.read<uint32_t>();
  if (rank < 1 || rank > kMostGgufAxes) {
    fail("tensor {} has {} axes, and may have 1 to {}", in_quotes(entry.name), rank, kMostGgufAxes);
  }
  // The innermost axis comes first.
  std::vector<uint64_t> extents(rank);
  for (uint64_t& extent : extents) extent = header.read<uint64_t>();
  const GgufType& type = gguf_type(header.read<uint32_t>(), entry.name);
  entry.offset = header.read<uint64_t>();
  if (!type.blocks.empty()) {
    const compiler::BlockFormat& format = compiler::block_format(type.blocks);
    if (extents[0] % format.weights != 0) {
      fail("the rows of tensor {} are not whole blocks of {}", in_quotes(entry.name), type.name);
    }
    extents[0] = std::min(extents[0] / format.weights, file_size) * format.bytes;
    entry.weights.blocks = &format;
  }
  entry.bytes = size_of(*type.dtype);
  for (const uint64_t extent : extents) {
    if (extent == 0) fail("tensor {} is empty", in_quotes(entry.name));
    if (extent > file_size / entry.bytes) {
      fail("the file is cut short: it is smaller than tensor {}", in_quotes(entry.name));
    }
    entry.bytes *= extent;
  }
  entry.weights.constant = {.dtype = *type.dtype, .shape = {extents.rbegin(), extents.rend()}};
  return entry;
}

int64_t gguf_integer(const SettingValues& metadata, std::string_view key, int64_t fallback) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return fallback;
  if (const auto* value = std::get_if<int64_t>(&found->second)) return *value;
  fail("its {} is not an integer", key);
}

// Returns the file's metadata.
SettingValues add_gguf_tensors(const CheckpointSource& file, StoredTensors& tensors) {
  GgufHeader header(file.bytes);
  SettingValues metadata = header.read_metadata(/*with_tokenizer=*/false);
  std::vector<GgufEntry> entries;
  for (uint64_t i = 0; i < header.tensor_count; ++i) {
    entries.push_back(read_gguf_entry(header, file.bytes.size()));
  }
  const uint64_t alignment = gguf_integer(metadata, "general.alignment", 32);
  if (!std::has_single_bit(alignment)) fail("its general.alignment is not a power of two");
  const uint64_t start = (header.position() + alignment - 1) / alignment * alignment;
  const std::string_view data = file.bytes.substr(std::min<uint64_t>(start, file.bytes.size()));

  // Tensors that overlapped would let a small file ask for much memory.
  std::ranges::sort(entries, {}, &GgufEntry::offset);
  uint64_t end = 0;
  for (GgufEntry& entry : entries) {
    if (entry.offset < end) fail("tensor {} overlaps another", in_quotes(entry.name));
    if (entry.offset > data.size() || entry.bytes > data.size() - entry.offset) {
      fail("the file is cut short within tensor {}\n  download it again", in_quotes(entry.name));
    }
    end = entry.offset + entry.bytes;
    entry.weights.constant.data = {file.owner, data.data() + entry.offset};
    entry.weights.constant.mapped = file.mapped;
    if (!tensors.emplace(entry.name, std::move(entry.weights)).second) {
      fail("it has two tensors called {}", in_quotes(entry.name));
    }
  }
  return metadata;
}

std::string split_suffix(int64_t number, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", number, count);
}

}  // namespace

SettingValues gguf_metadata(std::string_view bytes) {
  return GgufHeader(bytes).read_metadata(/*with_tokenizer=*/true);
}

Settings gguf_settings(const CheckpointSource& source) {
  SettingValues metadata = GgufHeader(source.bytes).read_metadata(/*with_tokenizer=*/false);
  if (gguf_integer(metadata, "split.no", 0) != 0) {
    fail("it is a later part of a split model; name the first part");
  }
  return {std::move(metadata), /*is_gguf=*/true};
}

StoredTensors gguf_tensors(const CheckpointSource& source) {
  StoredTensors tensors;
  const int64_t count = gguf_integer(add_gguf_tensors(source, tensors), "split.count", 1);
  if (count <= 1) return tensors;
  const std::string first = std::filesystem::path(source.path).filename();
  const std::string suffix = split_suffix(1, count);
  if (!first.ends_with(suffix)) {
    fail("it is the first of {} parts, so it must be a file whose name ends in {}", count, suffix);
  }
  for (int64_t number = 2; number <= count; ++number) {
    const std::string name =
        first.substr(0, first.size() - suffix.size()) + split_suffix(number, count);
    const auto file = MappedFile::open(confined_path(source.path, name));
    try {
      add_gguf_tensors({.bytes = file->bytes(), .owner = file, .mapped = true}, tensors);
    } catch (const compiler::Error& error) {
      fail("{}: {}", name, error.what());
    }
  }
  return tensors;
}

}  // namespace tenon::formats::checkpoints
