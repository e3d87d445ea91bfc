#include "formats/tensors/json_limits.h"

#include <nlohmann/json.hpp>

namespace tenon::formats {
namespace {

constexpr int64_t kDeepestJson = 64, kMostJsonValues = 4 << 20;

struct JsonCounter final : nlohmann::json_sax<nlohmann::json> {
  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool string(string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool start_array(size_t) override { return enter(); }
  bool end_array() override { return leave(); }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) override {
    return false;
  }

  // Each returns whether to go on.
  bool count() { return ++values <= kMostJsonValues; }
  bool enter() { return ++depth <= kDeepestJson && count(); }
  bool leave() { return --depth >= 0; }

  int64_t values = 0, depth = 0;
};

}  // namespace

std::optional<std::string> json_excess(std::string_view text) {
  JsonCounter counter;
  nlohmann::json::sax_parse(text, &counter);
  if (counter.depth > kDeepestJson)
    return "nests deeper than the limit of " + std::to_string(kDeepestJson);
  if (counter.values > kMostJsonValues)
    return "has more values than the limit of " + std::to_string(kMostJsonValues);
  return std::nullopt;
}

}  // namespace tenon::formats
