#include "formats/checkpoints/settings.h"

#include <cmath>

#include "compiler/ir/error.h"

namespace tenon::formats::checkpoints {
namespace {

using compiler::fail;

std::string shown(const Setting& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* text = std::get_if<std::string>(&value)) return in_quotes(*text);
  return "[...]";
}

std::optional<double> number_in(const Setting& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

}  // namespace

Settings::Settings(SettingValues values, bool is_gguf)
    : values_(std::move(values)), is_gguf_(is_gguf) {
  architecture_ = text({"model_type", "general.architecture"});
}

std::string Settings::key_of(Name name) const {
  const std::string own(choose(name));
  return is_gguf_ && !own.starts_with("general.") ? architecture_ + "." + own : own;
}

const Setting* Settings::find(Name name) const {
  const auto found = choose(name).empty() ? values_.end() : values_.find(key_of(name));
  if (found == values_.end() || std::holds_alternative<std::monostate>(found->second)) {
    return nullptr;
  }
  return &found->second;
}

const Setting& Settings::require(Name name) const {
  if (const Setting* const value = find(name)) return *value;
  fail("the setting {} is missing", in_quotes(key_of(name)));
}

std::map<std::string, std::string> Settings::as_text() const {
  std::map<std::string, std::string> texts;
  for (const auto& [key, value] : values_) {
    if (const auto* text = std::get_if<std::string>(&value)) texts[key] = *text;
    if (const auto* truth = std::get_if<bool>(&value)) texts[key] = fmt::to_string(*truth);
    if (const auto* whole = std::get_if<int64_t>(&value)) texts[key] = fmt::to_string(*whole);
    if (const auto* number = std::get_if<double>(&value)) texts[key] = fmt::to_string(*number);
  }
  return texts;
}

bool Settings::is_null(Name name) const { return values_.contains(key_of(name)) && !has(name); }

int64_t Settings::count(Name name, std::optional<int64_t> fallback, int64_t least) const {
  constexpr double kMost = 0x1p31;
  if (fallback && !has(name)) return *fallback;
  const double number = number_in(require(name)).value_or(NAN);
  if (number >= least && number <= kMost && number == std::floor(number)) {
    return static_cast<int64_t>(number);
  }
  refuse(name, fmt::format("a whole number from {} to 2^31", least));
}

double Settings::real(Name name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const double number = number_in(require(name)).value_or(NAN);
  if (number > 0 && std::isfinite(number)) return number;
  refuse(name, "a positive number");
}

bool Settings::flag(Name name, bool fallback) const {
  if (!has(name)) return fallback;
  if (const auto* value = std::get_if<bool>(find(name))) return *value;
  refuse(name, "true or false");
}

std::string Settings::text(Name name, std::optional<std::string> fallback) const {
  if (fallback && !has(name)) return *fallback;
  if (const auto* value = std::get_if<std::string>(&require(name))) return *value;
  refuse(name, "text");
}

void Settings::refuse(Name name, std::string_view supported) const {
  fail("the setting {} = {} is not supported{}{}", key_of(name), shown(require(name)),
       supported.empty() ? "" : "\n  it may be ", supported);
}

void Settings::refuse_if_set(Name name) const {
  const Setting* const value = find(name);
  if (value && *value != Setting(false) && number_in(*value) != 0) refuse(name);
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string result = "\"";
  for (const unsigned char letter : text.substr(0, kLongest)) {
    const bool is_plain = letter >= ' ' && letter <= '~';
    result +=
        is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\x{:02x}", letter);
  }
  return result + (text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace tenon::formats::checkpoints
