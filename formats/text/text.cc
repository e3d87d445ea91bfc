#include "formats/text/text.h"

#include <filesystem>

#include "compiler/infer/specialise.h"
#include "formats/atomic_file.h"
#include "formats/text/lexer.h"
#include "formats/text/parser.h"
#include "formats/text/printer.h"

namespace tenon::formats {
namespace {

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

}  // namespace

bool is_text(std::string_view bytes) {
  try {
    const compiler::Source source{{}, without_byte_order_mark(bytes)};
    return Lexer(source).next().text == "tenon";
  } catch (const compiler::Error&) {
    return false;
  }
}

compiler::Program parse_text(std::string_view text, const compiler::Environment& environment,
                             const std::string& path) {
  const compiler::Source source{path, without_byte_order_mark(text)};
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != text.npos) {
    compiler::fail("{}: the text is in UTF-16 or UTF-32\n  save it as UTF-8", source.locate({}));
  }
  WeightFiles files(path);
  const auto load = [&](const compiler::WeightRequest& request) { return files.load(request); };
  return specialise({source, parse_definitions(source), load}, environment);
}

std::string print_text(const compiler::Program& program) {
  return print_program(program, "weights").text;
}

void write_text(const std::string& path, const compiler::Program& program) {
  const std::string weights_path = path + ".safetensors";
  const std::string weights_file = std::filesystem::path(weights_path).filename();
  const std::string digest = digest_of(print_program(program, weights_file).weights);
  const Printed printed = print_program(program, weights_file, digest);
  AtomicFile file(path);
  file.write(printed.text);
  if (!printed.weights.empty()) write_weights(weights_path, printed.weights, digest);
  file.commit();
}

}  // namespace tenon::formats
