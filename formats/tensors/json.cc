// Tensors as nested JSON lists. The text is read as a stream of events, so no tree is built.
#include <algorithm>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "formats/tensors/elements.h"
#include "formats/tensors/readers.h"

namespace tenon::formats {
namespace {

// Python writes NaN and Infinity, which JSON lacks and the parser refuses. Each is turned into
// `null`, and what every `null` stands for is kept aside, in order.
struct StrictJson {
  std::string text;
  std::deque<std::optional<double>> nulls;
};

// The length of the string or comment that `text` starts with, or else 1.
size_t opaque_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find_first_of("\r\n"), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (!text.starts_with('"')) return 1;
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

StrictJson make_strict(std::string_view text) {
  using Word = std::pair<std::string_view, std::optional<double>>;
  static constexpr Word kWords[] = {
      {"null", std::nullopt}, {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
  StrictJson strict;
  strict.text.reserve(text.size());
  while (!text.empty()) {
    const Word* word = std::find_if(std::begin(kWords), std::end(kWords), [&](const Word& word) {
      return text[0] == word.first[0] && text.starts_with(word.first);
    });
    const size_t length = word == std::end(kWords) ? opaque_length(text) : word->first.size();
    if (word == std::end(kWords)) {
      strict.text += text.substr(0, length);
    } else {
      strict.text += fmt::format("{:{}}", "null", length);
      strict.nulls.push_back(word->second);
    }
    text.remove_prefix(length);
  }
  return strict;
}

std::string subscripts(std::span<const int64_t> indices) {
  std::string text;
  for (const int64_t index : indices) text += "[" + std::to_string(index) + "]";
  return text;
}

// Gathers one tensor's values, and checks that its lists are rectangular.
class NestedLists {
 public:
  bool is_open() const { return !cursor_.empty(); }

  // Such as "the item at [1][0]", for the next one.
  std::string here() const { return is_open() ? "the item at " + subscripts(cursor_) : "it"; }

  void open_list() {
    if (cursor_.size() == kMaxRank) refuse("its lists nest more than {} deep", kMaxRank);
    if (cursor_.size() == shape_.size()) {
      if (rank_is_known_) refuse("its lists are ragged: {} is a list among numbers", here());
      shape_.push_back(kUnknown);
    }
    cursor_.push_back(0);
  }

  void close_list() {
    const int64_t length = cursor_.back();
    cursor_.pop_back();
    int64_t& extent = shape_[cursor_.size()];
    if (extent != kUnknown && extent != length) {
      refuse("its lists are ragged: {} has length {}, but those before it have {}; pad them",
             here(), length, extent);
    }
    extent = length;
    advance();
  }

  void add(Scalar value) {
    if (cursor_.size() < shape_.size()) {
      refuse("its lists are ragged: {} is a number among lists", here());
    }
    values_.push_back(value);
    advance();
  }

  ffi::Tensor to_tensor(std::optional<ffi::DType> wanted) const {
    const ElementCodec& codec = codec_for(wanted ? *wanted : natural_dtype());
    const ffi::Tensor tensor = ffi::Tensor::empty(codec.dtype, shape_);
    char* const elements = static_cast<char*>(tensor.data());
    for (size_t index = 0; index < values_.size(); ++index) {
      if (codec.store(values_[index], elements + index * size_of(codec.dtype))) continue;
      refuse("the value {}{} does not fit {}", to_string(values_[index]),
             shape_.empty() ? "" : " at " + subscripts(unravel(index)), codec.dtype.name());
    }
    return tensor;
  }

 private:
  static constexpr int64_t kUnknown = -1;

  // The first item to end, a number or an empty list, lies at the greatest depth.
  void advance() {
    rank_is_known_ = true;
    if (is_open()) ++cursor_.back();
  }

  ffi::DType natural_dtype() const {
    const auto has = [&](auto type) {
      return std::any_of(values_.begin(), values_.end(), [](const Scalar& value) {
        return std::holds_alternative<decltype(type)>(value);
      });
    };
    if (values_.empty() || has(double{})) return ffi::float64;
    return has(uint64_t{}) ? ffi::uint64 : has(int64_t{}) ? ffi::int64 : ffi::boolean;
  }

  std::vector<int64_t> unravel(int64_t index) const {
    std::vector<int64_t> indices(shape_.size());
    for (size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis]) {
      indices[axis] = index % shape_[axis];
    }
    return indices;
  }

  std::vector<int64_t> shape_;
  std::vector<int64_t> cursor_;  // The index of the next item in each open list.
  std::vector<Scalar> values_;
  bool rank_is_known_ = false;
};

class JsonReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonReader(std::string_view text, const DTypeChooser& dtype_for)
      : json_(make_strict(text)), dtype_for_(dtype_for) {}

  std::vector<NamedTensor> read_all() {
    try {
      nlohmann::json::sax_parse(json_.text, this, nlohmann::json::input_format_t::json,
                                /*strict=*/true, /*ignore_comments=*/true);
    } catch (const ffi::Error& error) {
      if (!name_) throw;
      refuse("{}: {}", tensor_called(*name_), error.what());
    }
    check_names_are_distinct(tensors_);
    return std::move(tensors_);
  }

  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? add(static_cast<int64_t>(value)) : add(value);
  }

  bool null() override {
    const std::optional<double> value = json_.nulls.front();
    json_.nulls.pop_front();
    if (!value) refuse("{} is null, not a number; write NaN if that is meant", lists_.here());
    return add(*value);
  }

  bool string(std::string& text) override {
    refuse("{} is the string {}, not a number", lists_.here(), in_quotes(text));
  }

  bool binary(binary_t&) override { return false; }  // JSON text has none.

  bool start_object(size_t) override {
    if (name_ || lists_.is_open()) {
      refuse("{} is an object; write the file as {{\"name\": nested lists}}", lists_.here());
    }
    return true;
  }

  bool key(std::string& name) override {
    name_ = name;
    return true;
  }

  bool end_object() override { return true; }

  bool start_array(size_t) override {
    lists_.open_list();
    return true;
  }

  bool end_array() override {
    lists_.close_list();
    return finish_if_complete();
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    // Without the library's prefix, such as "[json.exception.parse_error.101] ".
    const std::string_view message = error.what();
    refuse("it is not valid JSON: {}", message.substr(message.find("] ") + 2, 300));
  }

 private:
  bool add(Scalar value) {
    lists_.add(value);
    return finish_if_complete();
  }

  bool finish_if_complete() {
    if (lists_.is_open()) return true;
    const std::string name = name_.value_or("");
    const auto wanted = dtype_for_ ? dtype_for_(name, tensors_.size()) : std::nullopt;
    tensors_.push_back({name, lists_.to_tensor(wanted)});
    lists_ = {};
    name_.reset();
    return true;
  }

  StrictJson json_;
  const DTypeChooser& dtype_for_;
  std::optional<std::string> name_;  // Of the tensor being read.
  NestedLists lists_;
  std::vector<NamedTensor> tensors_;
};

}  // namespace

std::vector<NamedTensor> parse_json(std::string_view text, const DTypeChooser& dtype_for) {
  // The parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    refuse("it has NUL bytes, as UTF-16 text does; save JSON as UTF-8");
  }
  return JsonReader(text, dtype_for).read_all();
}

}  // namespace tenon::formats
