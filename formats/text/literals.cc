#include "formats/text/literals.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <span>

#include "formats/tensors/elements.h"

namespace tenon::formats {
namespace {

constexpr int64_t kMostLiteralElements = 64;

// The fewest digits that give the same element when they are read as a double and rounded.
std::optional<std::string> element_text(const ElementCodec& codec, std::string_view bytes) {
  const Scalar value = codec.load(bytes.data());
  const double* real = std::get_if<double>(&value);
  if (!real) return to_string(value);
  const auto reads_back = [&](double candidate) {
    char stored[sizeof(double)];
    return codec.store(candidate, stored) && bytes == std::string_view(stored, bytes.size());
  };
  if (std::isnan(*real)) {
    const double plain = std::copysign(std::numeric_limits<double>::quiet_NaN(), *real);
    return reads_back(plain) ? std::optional(real_text(plain)) : std::nullopt;
  }
  for (int digits = 1; digits < 10; ++digits) {
    const std::string text = fmt::format("{:.{}g}", *real, digits);
    double rounded = 0;
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (reads_back(rounded)) return real_text(rounded);
  }
  return real_text(*real);
}

std::string nested(std::span<const std::string> elements, std::span<const int64_t> shape) {
  if (shape.empty()) return elements[0];
  const size_t stride = elements.size() / shape[0];
  std::string text;
  for (int64_t i = 0; i < shape[0]; ++i) {
    text += (i ? ", " : "") + nested(elements.subspan(i * stride, stride), shape.subspan(1));
  }
  return '[' + text + ']';
}

}  // namespace

std::string real_text(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == text.npos ? text + ".0" : text;
}

std::optional<std::string> literal_text(const compiler::Constant& constant) {
  if (constant.size() > kMostLiteralElements) return std::nullopt;
  if (constant.size() == 0) {
    std::string sizes;
    for (const int64_t size : constant.shape)
      sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
    const std::string empty = fmt::format("{}([])", name(constant.dtype));
    return constant.shape.size() == 1 ? empty : fmt::format("reshape({}, [{}])", empty, sizes);
  }
  const ElementCodec& codec = codec_for(DLDataType(constant.dtype));
  const size_t width = size_of(constant.dtype);
  std::vector<std::string> elements;
  for (int64_t i = 0; i < constant.size(); ++i) {
    const auto element = element_text(codec, constant.bytes().substr(i * width, width));
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return fmt::format("{}({})", name(constant.dtype), nested(elements, constant.shape));
}

}  // namespace tenon::formats
