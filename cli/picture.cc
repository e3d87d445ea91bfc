#include "cli/picture.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <unordered_map>

#include "cli/command.h"
#include "cli/display.h"
#include "compiler/ir/operation.h"
#include "formats/atomic_file.h"
#include "formats/mapped_file.h"
#include "sdk/src/errors.h"

namespace tenon::cli {
namespace {

using compiler::Block;
using compiler::Node;
using compiler::ValueId;

// For use inside Graphviz's quotes, where a backslash and an ampersand both begin an escape.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') safe += '\\';
    safe += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return safe;
}

class Drawing {
 public:
  explicit Drawing(const runtime::Model& model) : program_(model.lowered()) {
    for (const runtime::RegionReport& region : model.regions()) {
      colours_.emplace(region.backend, colours_.size() % 8 + 1);
      for (const auto& entry : region.nodes) backends_[entry.node] = region.backend;
    }
  }

  std::string source() {
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const ValueId id = program_.main.parameters[i];
      makers_[id] = add_box(escaped(program_.inputs[i].name) + type_line(id), "shape=oval");
    }
    add_block(program_.main);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      add_edge(program_.main.results[i], add_box(escaped(program_.outputs[i].name), "shape=oval"));
    }
    for (const compiler::Function& function : program_.functions) add_region(function.body, -1);
    return "digraph {\nnode [shape=box, fontname=sans, colorscheme=pastel28]\n" + boxes_ + edges_ +
           "}\n";
  }

 private:
  std::string type_line(ValueId id) const { return "\\n" + escaped(program_.type(id).str()); }

  int add_box(const std::string& label, const std::string& style) {
    boxes_ += fmt::format("{} [label=\"{}\" {}]\n", count_, label, style);
    return count_++;
  }

  // Constants have no box.
  void add_edge(ValueId from, int to) {
    if (makers_.contains(from) && to >= 0) edges_ += fmt::format("{} -> {}\n", makers_[from], to);
  }

  void add_region(const Block& block, int owner) {
    boxes_ += fmt::format("subgraph cluster_{} {{\n", count_++);
    for (const ValueId id : block.parameters)
      makers_[id] = add_box("in" + type_line(id), "shape=oval");
    add_block(block);
    boxes_ += "}\n";
    for (const ValueId id : block.results) add_edge(id, owner);
  }

  void add_block(const Block& block) {
    for (const Node& node : block.nodes) {
      std::string label = escaped(node.op->name()), style;
      if (backends_.contains(&node)) {
        label += " on " + escaped(backends_[&node]);
        style = fmt::format("style=filled fillcolor={}", colours_[backends_[&node]]);
      }
      if (!node.label.empty()) label += "\\n" + escaped(node.label);
      for (const ValueId id : node.results) label += type_line(id);
      const int box = add_box(label, style);
      for (const ValueId id : node.operands) add_edge(id, box);
      for (const Block& region : node.regions) add_region(region, box);
      for (const ValueId id : node.results) makers_[id] = box;
    }
  }

  const compiler::Program& program_;
  std::unordered_map<const Node*, std::string> backends_;
  std::map<std::string, int> colours_;
  std::unordered_map<ValueId, int> makers_;
  std::string boxes_, edges_;
  int count_ = 0;
};

// A file in memory, which a child process inherits.
class MemoryFile {
 public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }
  int descriptor() const { return descriptor_; }
  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_ = memfd_create("picture", 0);
};

void render(const std::string& source, const std::string& format, const std::string& path) {
  const MemoryFile input, output;
  if (write(input.descriptor(), source.data(), source.size()) != std::ssize(source)) {
    internal::fail("OSError", "cannot pass the graph to Graphviz: {}", std::strerror(errno));
  }
  std::string words[] = {"dot", "-T" + format, "-o" + output.path(), input.path()};
  char* arguments[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  pid_t child;
  if (const int error = posix_spawnp(&child, "dot", nullptr, nullptr, arguments, environ)) {
    internal::fail("OSError", "cannot run Graphviz's dot: {}\n  install it, or ask for a .dot file",
                   std::strerror(error));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    internal::fail("OSError", "Graphviz's dot could not draw the graph");
  formats::write_file(path, formats::MappedFile::open(output.path())->bytes());
}

}  // namespace

std::string picture_format(const std::string& path) {
  const std::string suffix = std::filesystem::path(path).extension();
  if (suffix != ".svg" && suffix != ".png" && suffix != ".pdf" && suffix != ".dot") {
    throw UsageError("--picture takes a .svg, .png, .pdf or .dot file");
  }
  return suffix.substr(1);
}

void draw(const runtime::Model& model, const std::string& path) {
  const std::string format = picture_format(path), source = Drawing(model).source();
  format == "dot" ? formats::write_file(path, source) : render(source, format, path);
}

}  // namespace tenon::cli
