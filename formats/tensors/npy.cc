#include "formats/tensors/npy.h"

#include <algorithm>
#include <charconv>

namespace tenon::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  ffi::DType dtype;
};

constexpr TypeCode kTypeCodes[] = {
    {"b1", ffi::boolean},     {"i1", ffi::int8},          {"i2", ffi::int16},
    {"i4", ffi::int32},       {"i8", ffi::int64},         {"u1", ffi::uint8},
    {"u2", ffi::uint16},      {"u4", ffi::uint32},        {"u8", ffi::uint64},
    {"f2", ffi::float16},     {"f4", ffi::float32},       {"f8", ffi::float64},
    {"c8", {kDLComplex, 64}}, {"c16", {kDLComplex, 128}},
};

std::string_view code_of(ffi::DType dtype) {
  for (const TypeCode& type : kTypeCodes) {
    if (type.dtype == dtype) return type.code;
  }
  return "";
}

ffi::DType dtype_of(std::string_view description) {
  std::string_view code = description;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (const TypeCode& type : kTypeCodes) {
    if (type.code == code) return type.dtype;
  }
  if (code.starts_with('O')) {
    refuse("it holds pickled Python objects, such as a dict or ragged lists; save numeric arrays");
  }
  if (code.starts_with('U') || code.starts_with('S')) refuse("it holds strings, not numbers");
  if (code.starts_with('V') || code == "f1") {
    refuse("it holds untyped bytes, as NumPy saves bfloat16 and float8; use safetensors or JSON");
  }
  refuse("its dtype {} is not supported; use bool, integers or floats of up to 64 bits",
         in_quotes(description));
}

struct Header {
  ffi::DType dtype;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, with keys in any order.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> fortran_order;
    std::optional<std::vector<int64_t>> shape;
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse("it holds records with named fields; save each as its own array");
        description = parse_string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = parse_shape();
      } else {
        refuse("its header has the unknown key {}", in_quotes(key));
      }
    });
    if (!description || !fortran_order || !shape) {
      refuse("its header lacks one of descr, fortran_order and shape");
    }
    return {dtype_of(*description), description->starts_with('>'), *fortran_order, *shape};
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    refuse("its header is damaged: expected {} at {}", expected, in_quotes(rest_.substr(0, 20)));
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(token);
  }

  template <typename ParseItem>
  void parse_items(std::string_view closer, ParseItem parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view parse_string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (!quote || end == std::string_view::npos) fail("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  std::vector<int64_t> parse_shape() {
    std::vector<int64_t> shape;
    expect("(");
    parse_items(")", [&] {
      if (shape.size() == kMaxRank) refuse("it has more than {} axes", kMaxRank);
      int64_t& extent = shape.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) fail("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote its long integers so.
    });
    return shape;
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) refuse("it is cut short within its header");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

ffi::Tensor from_fortran_order(const ffi::Tensor& stored) {
  std::vector<int64_t> strides;
  int64_t stride = 1;
  for (const int64_t extent : stored.shape())
    strides.push_back(std::exchange(stride, stride * extent));
  return ffi::Tensor::copy_of(
      ffi::Tensor::wrap(stored.dtype(), stored.shape(), stored.data(), nullptr, strides));
}

ffi::Tensor from_big_endian(const ffi::Tensor& stored) {
  const ffi::Tensor swapped = ffi::Tensor::copy_of(stored);
  const size_t width = size_of(stored.dtype()) / (stored.dtype().code == kDLComplex ? 2 : 1);
  char* const bytes = static_cast<char*>(swapped.data());
  for (size_t start = 0, end = swapped.bytes(); start < end; start += width) {
    std::reverse(bytes + start, bytes + start + width);
  }
  return swapped;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

ffi::Tensor parse_npy(const SharedBytes& file) {
  if (!is_npy(file.bytes)) refuse("it is not in NumPy's .npy format");
  std::string_view rest = file.bytes.substr(kMagic.size());
  const int version = static_cast<unsigned char>(take(rest, 2)[0]);
  if (version < 1 || version > 3) refuse("its .npy version is {}; 1 to 3 can be read", version);
  const size_t header_size = read_little_endian(take(rest, version == 1 ? 2 : 4));
  const Header header = HeaderParser(take(rest, header_size)).parse();

  const size_t bytes = checked_size(header.dtype, header.shape) * size_of(header.dtype);
  if (bytes > rest.size()) {
    refuse("it is cut short: {} needs {} bytes, but only {} follow the header",
           ffi::describe(header.dtype, header.shape), bytes, rest.size());
  }
  ffi::Tensor tensor = tensor_over({rest.substr(0, bytes), file.owner}, header.dtype, header.shape);
  if (header.fortran_order) tensor = from_fortran_order(tensor);
  return header.big_endian ? from_big_endian(tensor) : tensor;
}

bool numpy_has(ffi::DType dtype) { return !code_of(dtype).empty(); }

std::string npy_header(const ffi::Tensor& tensor) {
  checked_size(tensor.dtype(), tensor.shape());
  std::string shape;
  for (const int64_t extent : tensor.shape()) shape += std::to_string(extent) + ", ";
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                 code_of(tensor.dtype()), shape);
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  const std::string magic_and_version = std::string(kMagic) + little_endian(1, 2);
  text.append(63 - (magic_and_version.size() + 2 + text.size()) % 64, ' ') += '\n';
  return magic_and_version + little_endian(text.size(), 2) + text;
}

}  // namespace tenon::formats
