// A safetensors file is the length of a JSON header, the header, and each tensor's bytes in turn.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/atomic_file.h"
#include "formats/tensors/convert.h"
#include "formats/tensors/json_limits.h"
#include "formats/tensors/readers.h"

namespace tenon::formats {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.
constexpr char kMetadataKey[] = "__metadata__";

// The one type that the format packs, two to a byte with the first in the low half.
constexpr ffi::DType kFloat4{kDLFloat4_e2m1fn, 4};

constexpr std::pair<std::string_view, ffi::DType> kTypeNames[] = {
    {"BOOL", ffi::boolean},
    {"I8", ffi::int8},
    {"I16", ffi::int16},
    {"I32", ffi::int32},
    {"I64", ffi::int64},
    {"U8", ffi::uint8},
    {"U16", ffi::uint16},
    {"U32", ffi::uint32},
    {"U64", ffi::uint64},
    {"F4", kFloat4},
    {"F8_E4M3", {kDLFloat8_e4m3fn, 8}},
    {"F8_E4M3FNUZ", {kDLFloat8_e4m3fnuz, 8}},
    {"F8_E5M2", {kDLFloat8_e5m2, 8}},
    {"F8_E5M2FNUZ", {kDLFloat8_e5m2fnuz, 8}},
    {"F8_E8M0", {kDLFloat8_e8m0fnu, 8}},
    {"F16", ffi::float16},
    {"BF16", ffi::bfloat16},
    {"F32", ffi::float32},
    {"F64", ffi::float64},
    {"C64", {kDLComplex, 64}},
};

ffi::DType dtype_named(std::string_view wanted) {
  for (const auto& [name, dtype] : kTypeNames) {
    if (name == wanted) return dtype;
  }
  refuse("its dtype {} is not supported", in_quotes(wanted));
}

std::string_view name_of(ffi::DType wanted) {
  for (const auto& [name, dtype] : kTypeNames) {
    if (dtype == wanted) return name;
  }
  refuse("safetensors has no dtype for {}; use .npz", wanted.name());
}

int64_t stored_bytes(ffi::DType dtype, ffi::Extents shape) {
  const size_t size = checked_size(dtype, shape);
  if (dtype != kFloat4) return size * size_of(dtype);
  if (size % 2 != 0) refuse("safetensors cannot hold an odd number of 4-bit values");
  return size / 2;
}

ffi::Tensor unpack_float4(std::string_view packed, ffi::Extents shape) {
  const ffi::Tensor tensor = ffi::Tensor::empty(kFloat4, shape);
  auto* element = static_cast<uint8_t*>(tensor.data());
  for (const uint8_t pair : packed) {
    *element++ = pair & 0xf;
    *element++ = pair >> 4;
  }
  return tensor;
}

std::string pack_float4(std::string_view elements) {
  std::string packed(elements.size() / 2, '\0');
  for (size_t pair = 0; pair < packed.size(); ++pair) {
    packed[pair] = static_cast<char>((elements[2 * pair] & 0xf) | elements[2 * pair + 1] << 4);
  }
  return packed;
}

struct Entry {
  std::string name;
  ffi::DType dtype;
  std::vector<int64_t> shape;
  std::pair<int64_t, int64_t> offsets;
};

std::vector<int64_t> sizes_in(const Json& description, const char* key) {
  const auto list = description.find(key);
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  if (list == description.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    refuse("its {} is not a list of sizes", key);
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& description) {
  const auto dtype = description.find("dtype");
  if (dtype == description.end() || !dtype->is_string()) refuse("it has no dtype");
  Entry entry{name, dtype_named(dtype->get<std::string>()), sizes_in(description, "shape")};
  const int64_t bytes = stored_bytes(entry.dtype, entry.shape);
  const std::vector<int64_t> offsets = sizes_in(description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    refuse("its data_offsets do not span the {} bytes of {}", bytes,
           ffi::describe(entry.dtype, entry.shape));
  }
  entry.offsets = {offsets[0], offsets[1]};
  return entry;
}

Metadata parse_metadata(const Json& metadata) {
  if (metadata.is_null()) return {};
  const auto is_string = [](const Json& value) { return value.is_string(); };
  if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_string)) {
    refuse("its metadata is not a map of strings");
  }
  return metadata.get<Metadata>();
}

// The format has the tensors fill the data exactly, so none can be counted twice.
std::vector<NamedTensor> lay_over(const SharedBytes& data, std::vector<Entry> entries) {
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.offsets < b.offsets; });
  std::vector<NamedTensor> tensors;
  size_t used = 0;
  for (const Entry& entry : entries) {
    const auto [begin, end] = entry.offsets;
    if (begin != used) refuse("{} overlaps another or follows a gap", tensor_called(entry.name));
    if (end > data.bytes.size()) refuse("it is cut short within {}", tensor_called(entry.name));
    const std::string_view bytes = data.bytes.substr(begin, end - begin);
    tensors.push_back({entry.name, entry.dtype == kFloat4 ? unpack_float4(bytes, entry.shape)
                                                          : tensor_over({bytes, data.owner},
                                                                        entry.dtype, entry.shape)});
    used = end;
  }
  if (used != data.bytes.size())
    refuse("{} bytes follow its last tensor", data.bytes.size() - used);
  return tensors;
}

// Widest dtype first, which leaves every tensor aligned without the gaps that the format forbids.
std::vector<NamedTensor> in_stored_form(std::span<const NamedTensor> tensors) {
  std::vector<NamedTensor> stored(tensors.begin(), tensors.end());
  for (auto& [name, tensor] : stored) {
    const ffi::DType dtype = tensor.dtype();
    if (dtype.bits < 8 && (dtype.code == kDLInt || dtype.code == kDLUInt)) {
      tensor = cast(tensor, {dtype.code, 8}, tensor_called(name));
    }
  }
  std::stable_sort(stored.begin(), stored.end(), [](const NamedTensor& a, const NamedTensor& b) {
    return size_of(a.tensor.dtype()) > size_of(b.tensor.dtype());
  });
  return stored;
}

std::string header_for(std::span<const NamedTensor> tensors, const Metadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t end = 0;
  for (const NamedTensor& named : tensors) {
    with_place(tensor_called(named.name), [&] {
      if (named.name == kMetadataKey) refuse("safetensors reserves that name");
      const auto shape = named.tensor.shape();
      const int64_t begin = std::exchange(end, end + stored_bytes(named.tensor.dtype(), shape));
      header[named.name] = {{"dtype", name_of(named.tensor.dtype())},
                            {"shape", std::vector<int64_t>(shape.begin(), shape.end())},
                            {"data_offsets", {begin, end}}};
    });
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    refuse("a name or the metadata is not valid UTF-8");
  }
  text.append(-text.size() % ffi::Tensor::kAlignment + ffi::Tensor::kAlignment - kLengthBytes, ' ');
  if (text.size() > kLongestHeader) refuse("its header would pass {} bytes", kLongestHeader);
  return little_endian(text.size(), kLengthBytes) + text;
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > kLengthBytes && bytes[kLengthBytes] == '{' &&
         read_little_endian(bytes.substr(0, kLengthBytes)) <= kLongestHeader;
}

Safetensors parse_safetensors(const SharedBytes& file) {
  if (!is_safetensors(file.bytes)) refuse("it is not a safetensors file");
  const size_t header_size = read_little_endian(file.bytes.substr(0, kLengthBytes));
  const std::string_view rest = file.bytes.substr(kLengthBytes);
  if (header_size > rest.size()) refuse("it is cut short within its header");
  const std::string_view text = rest.substr(0, header_size);
  if (const auto excess = json_excess(text)) refuse("its safetensors header {}", *excess);
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) refuse("its safetensors header is not valid JSON");

  Safetensors result;
  std::vector<Entry> entries;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == kMetadataKey) {
      result.metadata = parse_metadata(*item);
    } else {
      entries.push_back(
          with_place(tensor_called(item.key()), [&] { return parse_entry(item.key(), *item); }));
    }
  }
  result.tensors = lay_over({rest.substr(header_size), file.owner}, std::move(entries));
  return result;
}

void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors,
                       const Metadata& metadata) {
  with_place("cannot write \"" + path + "\"", [&] {
    check_names_are_distinct(tensors);
    const std::vector<NamedTensor> stored = in_stored_form(tensors);
    AtomicFile file(path);
    file.write(header_for(stored, metadata));
    for (const NamedTensor& named : stored) {
      const ffi::Tensor tensor = dense(named.tensor);
      if (tensor.dtype() == kFloat4) {
        file.write(pack_float4(bytes_of(tensor)));
      } else {
        file.write(bytes_of(tensor));
      }
    }
    file.commit();
  });
}

}  // namespace tenon::formats
