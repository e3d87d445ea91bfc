#include "cli/picture.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/command.h"
#include "cli/graph_source.h"
#include "formats/atomic_file.h"
#include "formats/mapped_file.h"
#include "sdk/src/errors.h"

namespace tenon::cli {
namespace {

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

void draw(const runtime::Model& model, const runtime::RunProfile& profile,
          const std::string& path) {
  const std::string format = picture_format(path), source = graph_source(model, profile);
  format == "dot" ? formats::write_file(path, source) : render(source, format, path);
}

}  // namespace tenon::cli
