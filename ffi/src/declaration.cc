#include "ffi/src/declaration.h"

#include <sys/types.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "ffi/src/c_tokens.h"
#include "tenon/ffi/value.h"

namespace tenon::ffi::detail {
namespace {

constexpr size_t most_parameters = 127;  // What the C standard promises.
constexpr int most_depth = 16;           // Of structs and callbacks inside each other.
constexpr size_t most_scalars = 4096;    // In a struct that crosses by value.

// libffi has no such types, and they travel otherwise than any that could stand in for them.
constexpr std::string_view foreign_types[] = {"_Float16",  "__fp16",     "__bf16",
                                              "_Float128", "__float128", "__int128"};
// The tokens pass over attributes and pragmas, so a layout is trusted only where none of these is.
constexpr std::string_view layout_marks[] = {"packed", "pack(", "pack (", "aligned", "lignas"};

struct CType {
  std::optional<Type> base;  // Empty for a type whose layout is unknown.
  std::string_view spelling;
  bool is_const = false;  // Of the base.
  size_t pointers = 0;
  bool is_array = false;                      // As a parameter it is a pointer, but not as a field.
  std::shared_ptr<const Record> record = {};  // Of a struct whose fields could be read.
  std::shared_ptr<const Declaration> function = {};  // Of a function whose type could be.
  std::string_view tag = {};                         // Of a struct, which may be defined later.
};

constexpr std::pair<std::string_view, Type> standard_types[] = {
    {"void", type_of<void>},           {"bool", type_of<bool>},
    {"_Bool", type_of<bool>},          {"float", type_of<float>},
    {"int8_t", type_of<int8_t>},       {"uint8_t", type_of<uint8_t>},
    {"int16_t", type_of<int16_t>},     {"uint16_t", type_of<uint16_t>},
    {"int32_t", type_of<int32_t>},     {"uint32_t", type_of<uint32_t>},
    {"int64_t", type_of<int64_t>},     {"uint64_t", type_of<uint64_t>},
    {"intptr_t", type_of<intptr_t>},   {"uintptr_t", type_of<uintptr_t>},
    {"intmax_t", type_of<intmax_t>},   {"uintmax_t", type_of<uintmax_t>},
    {"ssize_t", type_of<ssize_t>},     {"size_t", type_of<size_t>},
    {"ptrdiff_t", type_of<ptrdiff_t>}, {"wchar_t", type_of<wchar_t>},
    {"char16_t", type_of<char16_t>},   {"char32_t", type_of<char32_t>},
    {"off_t", type_of<off_t>},         {"time_t", type_of<time_t>},
    {"pid_t", type_of<pid_t>},         {"mode_t", type_of<mode_t>}};

// The keywords that combine, in any order, into the name of a number.
class NumberWords {
 public:
  bool add(std::string_view word) {
    const auto found = counts_.find(word);
    if (found == counts_.end()) return false;
    ++found->second;
    ++total_;
    return true;
  }

  bool empty() const { return total_ == 0; }
  bool is_plain_char() const { return total_ == 1 && count("char") == 1; }

  // Empty if they do not combine.
  std::optional<Type> type() const {
    if (is_plain_char()) return type_of<char>;
    if (count("double") == 1 && total_ == 1) return type_of<double>;
    if (count("double") == 1 && count("long") == 1 && total_ == 2) {
      return Type(TENON_FLOAT, {kDLFloat, 128});
    }
    const size_t widths = count("char") + count("short") + (count("long") > 0);
    if (count("double") > 0 || widths > 1 || count("long") > 2 ||
        count("char") + count("int") > 1 || count("signed") + count("unsigned") > 1) {
      return std::nullopt;
    }
    constexpr size_t long_bytes[] = {sizeof(int), sizeof(long), sizeof(long long)};
    const size_t bytes = count("char") ? 1 : count("short") ? 2 : long_bytes[count("long")];
    const auto bits = static_cast<uint8_t>(8 * bytes);
    return count("unsigned") ? Type(TENON_UINT, {kDLUInt, bits}) : Type(TENON_INT, {kDLInt, bits});
  }

 private:
  size_t count(std::string_view word) const { return counts_.at(word); }

  std::map<std::string_view, size_t> counts_ = {{"signed", 0}, {"unsigned", 0}, {"char", 0},
                                                {"short", 0},  {"int", 0},      {"long", 0},
                                                {"double", 0}};
  size_t total_ = 0;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {
    has_plain_layouts_ = std::ranges::none_of(
        layout_marks, [&](std::string_view mark) { return text.find(mark) != text.npos; });
    for (const auto& [name, type] : standard_types) typedefs_[name] = {type, name};
  }

  Declaration parse() {
    Declaration declaration;
    CType result;
    do {
      while (tokens_.take_if("typedef")) parse_typedef();
      result = parse_specifiers();
    } while (tokens_.take_if(";"));  // That was a definition, such as a struct's.
    parse_stars(result);
    declaration.result = resolve(result);
    if (!tokens_.at_word()) tokens_.fail_expecting("the function's name");
    declaration.name = tokens_.take();
    declaration.parameters = parse_parameters();
    tokens_.take_if(";");
    if (!tokens_.peek().empty()) tokens_.fail_expecting("the end");
    return declaration;
  }

 private:
  void parse_typedef() {
    CType type = parse_specifiers();
    const std::string_view name = parse_declarator(type);
    if (name.empty()) tokens_.fail_expecting("the typedef's name");
    refuse_if_foreign(name);
    typedefs_[name] = type;
    tokens_.expect(";");
  }

  std::vector<Passed> parse_parameters() {
    std::vector<Passed> parameters;
    tokens_.expect("(");
    if (tokens_.take_if(")")) return parameters;
    do {
      if (tokens_.peek() == "...") tokens_.fail("functions that take '...' cannot be called");
      if (parameters.size() == most_parameters) tokens_.fail("there are over 127 parameters");
      CType type = parse_specifiers();
      const bool is_named = !parse_declarator(type).empty();
      const Passed parameter = resolve(type);
      if (parameter.type.tag != TENON_NONE) {
        parameters.push_back(parameter);
      } else if (is_named || !parameters.empty() || tokens_.peek() != ")") {
        tokens_.fail("a parameter cannot be void");
      }
    } while (tokens_.take_if(","));
    if (!tokens_.take_if(")")) tokens_.fail_expecting("',' or ')'");
    return parameters;
  }

  // The words before any star or name, such as `const unsigned long` or `struct stat`.
  CType parse_specifiers() {
    NumberWords words;
    std::optional<CType> named;
    bool is_const = false, is_complex = false;
    while (tokens_.at_word()) {
      if (tokens_.take_if("const")) {
        is_const = true;
      } else if (tokens_.take_if("_Complex") || tokens_.take_if("complex")) {
        is_complex = true;
      } else if (!named && words.add(tokens_.peek())) {
        tokens_.take();
      } else if (!named && words.empty()) {
        named = parse_named_type();
      } else {
        break;
      }
    }
    if (!named && words.empty()) tokens_.fail_expecting("a type");
    if (!named && !words.type()) tokens_.fail("the words before this do not make a C type");

    CType type = named.value_or(CType{words.type(), words.is_plain_char() ? "char" : ""});
    if (is_complex) type = {std::nullopt, "complex"};
    // On a typedef of a pointer, const applies to the pointer itself.
    if (type.pointers == 0) type.is_const |= is_const;
    return type;
  }

  CType parse_named_type() {
    const std::string_view word = tokens_.take();
    if (word == "enum" || word == "struct" || word == "union") {
      const std::string_view tag = tokens_.at_word() ? tokens_.take() : "";
      if (word == "struct") return parse_struct(tag);
      if (tokens_.peek() == "{") tokens_.skip_brackets();
      return word == "enum" ? CType{type_of<int>, word} : CType{std::nullopt, word};
    }
    const auto found = typedefs_.find(word);
    return found == typedefs_.end() ? CType{std::nullopt, word} : found->second;
  }

  // What `parse` gives for the brackets that begin here, or null if it fails. A pointer to such a
  // type can cross all the same.
  template <class Parse>
  auto parse_if_possible(Parse parse) -> std::shared_ptr<const decltype(parse())> {
    const CTokens start = tokens_;
    std::shared_ptr<const decltype(parse())> parsed;
    if (++depth_ <= most_depth) {
      try {
        parsed = std::make_shared<const decltype(parse())>(parse());
      } catch (const Error&) {
        tokens_ = start;
      }
    }
    --depth_;
    if (!parsed) tokens_.skip_brackets();
    return parsed;
  }

  CType parse_struct(std::string_view tag) {
    CType type{.spelling = "struct", .tag = tag};
    if (tokens_.peek() != "{") return type;
    type.record = parse_if_possible([&] { return parse_fields(); });
    if (!tag.empty()) records_[tag] = type.record;
    return type;
  }

  Record parse_fields() {
    Record record;
    tokens_.expect("{");
    do {
      const CType base = parse_specifiers();
      do {
        const Record::Field& field = record.fields.emplace_back(parse_field(base));
        record.scalars += std::max<size_t>(field.length, 1) *
                          (field.passed.record ? field.passed.record->scalars : 1);
        if (record.scalars > most_scalars) tokens_.fail("the struct is too large");
      } while (tokens_.take_if(","));
      tokens_.expect(";");
    } while (!tokens_.take_if("}"));
    return record;
  }

  Record::Field parse_field(CType type) {
    Record::Field field;
    parse_stars(type);
    field.name = tokens_.at_word() ? tokens_.take() : parse_declarator(type);
    field.passed = resolve(type);
    if (field.name.empty() || field.passed.type.tag == TENON_NONE || type.is_array)
      tokens_.fail_expecting("a field");
    if (!tokens_.take_if("[")) return field;
    const std::string_view digits = tokens_.take();
    const char* const end = digits.data() + digits.size();
    const bool is_decimal =
        !digits.starts_with('0') && std::from_chars(digits.data(), end, field.length).ptr == end;
    if (!is_decimal || field.length == 0 || field.length > most_scalars)
      tokens_.fail_expecting("a length");
    tokens_.expect("]");
    return field;
  }

  void parse_stars(CType& type) {
    while (tokens_.peek() == "*" || tokens_.peek() == "const") {
      type.pointers += tokens_.take() == "*";
    }
  }

  // Returns the name, which may be missing.
  std::string_view parse_declarator(CType& type) {
    parse_stars(type);
    const CType result = type;                     // If this turns out to be a function.
    const bool is_grouped = tokens_.take_if("(");  // As in `int (*compare)(int, int)`.
    if (is_grouped) parse_stars(type);
    const std::string_view name = tokens_.at_word() ? tokens_.take() : "";
    if (is_grouped) tokens_.expect(")");

    if (tokens_.peek() == "(") {
      const auto function = parse_if_possible([&] {
        return Declaration{
            .name = "a callback", .result = resolve(result), .parameters = parse_parameters()};
      });
      const bool is_direct = type.pointers - result.pointers <= 1;
      type = {.spelling = "function", .pointers = 1, .function = is_direct ? function : nullptr};
    } else if (tokens_.peek() == "[" && !is_grouped) {
      ++type.pointers;
      type.is_array = true;
    }
    while (tokens_.peek() == "[") tokens_.skip_brackets();
    return name;
  }

  Passed resolve(const CType& type) const {
    if (type.pointers > 0)
      return {.type = resolve_pointer(type),
              .callback = type.pointers == 1 ? type.function : nullptr};
    if (type.base) return {*type.base};
    const auto defined = records_.find(type.tag);
    const auto record = type.record || defined == records_.end() ? type.record : defined->second;
    if (!record || !has_plain_layouts_) refuse_by_value(std::string(type.spelling));
    return {.type = Type(TENON_ANY), .record = record};
  }

  static Type resolve_pointer(const CType& type) {
    if (type.pointers > 1) return type_of<void*>;
    if (type.is_const && type.spelling == "char") return type_of<const char*>.or_none();
    const DType pointee = !type.base                     ? DType()
                          : type.base->tag == TENON_BOOL ? boolean
                                                         : DType(type.base->dtype);
    return {type.is_const ? TENON_CONST_POINTER : TENON_POINTER, pointee};
  }

  void refuse_if_foreign(std::string_view name) const {
    if (std::ranges::count(foreign_types, name) > 0)
      tokens_.fail("a " + std::string(name) + " value cannot cross; only a pointer to one can");
  }

  [[noreturn]] void refuse_by_value(const std::string& name) const {
    refuse_if_foreign(name);
    if (name == "struct") {
      tokens_.fail(
          "a struct value cannot cross unless it is defined first, with plain fields and "
          "no attribute that moves them");
    }
    if (name == "union" || name == "complex")
      tokens_.fail("a " + name + " value cannot cross; only a pointer to one can");
    tokens_.fail("the type " + name + " is unknown; put its typedef, as its header has it, first");
  }

  CTokens tokens_;
  std::map<std::string_view, CType> typedefs_;
  std::map<std::string_view, std::shared_ptr<const Record>> records_;  // By tag.
  bool has_plain_layouts_;
  int depth_ = 0;
};

}  // namespace

Declaration parse_declaration(std::string_view text) { return Parser(text).parse(); }

}  // namespace tenon::ffi::detail
