// What a checkpoint says of its model: a folder's config.json, or a GGUF file's metadata.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tenon::formats::checkpoints {

// What a setting or a tensor is called in each kind of checkpoint. Empty where it has none.
struct Name {
  std::string_view folder, gguf = {};
};

using Setting = std::variant<std::monostate /* null */, bool, int64_t, double, std::string,
                             std::vector<double>, std::vector<std::string>>;
// The keys of nested objects are joined by dots.
using SettingValues = std::map<std::string, Setting, std::less<>>;

// A GGUF name leaves out the architecture's prefix. A setting that is null counts as absent. One
// that is of the wrong kind, or is absent and has no fallback, is an error that names it.
class Settings {
 public:
  Settings(SettingValues values, bool is_gguf);

  bool is_gguf() const { return is_gguf_; }
  const std::string& architecture() const { return architecture_; }
  std::string_view choose(Name name) const { return is_gguf_ ? name.gguf : name.folder; }

  // Those that are text, a number or a truth value, each as text.
  std::map<std::string, std::string> as_text() const;

  bool has(Name name) const { return find(name); }
  bool is_null(Name name) const;
  // From `least` up to 2^31.
  int64_t count(Name name, std::optional<int64_t> fallback = {}, int64_t least = 1) const;
  // Finite, and above zero.
  double real(Name name, std::optional<double> fallback = {}) const;
  bool flag(Name name, bool fallback) const;
  std::string text(Name name, std::optional<std::string> fallback = {}) const;
  template <class T>
  const std::vector<T>* list(Name name) const {
    return std::get_if<std::vector<T>>(find(name));
  }

  // Says that the setting's value is not supported, and what would be.
  [[noreturn]] void refuse(Name name, std::string_view supported = {}) const;
  // Refuses it unless it is absent, false or zero.
  void refuse_if_set(Name name) const;

 private:
  std::string key_of(Name name) const;
  const Setting* find(Name name) const;
  const Setting& require(Name name) const;

  SettingValues values_;
  bool is_gguf_;
  std::string architecture_;
};

// Text from a file, in quotes, on one line and of a readable length.
std::string in_quotes(std::string_view text);

}  // namespace tenon::formats::checkpoints
