// The commands for text are written in Python, whose `tenon` runs them before this program is
// reached. Here they only have their lines in the help, and say where to get them.
#include "cli/command.h"

namespace tenon::cli {
namespace {

Command python_command(const std::string& name, const std::string& help) {
  const auto refuse = [name]() -> int {
    throw std::runtime_error("`tenon " + name +
                             "` comes with the Python package\n  pip install "
                             "\"tenon-runtime[serve]\"");
  };
  return {.name = name, .help = help, .run = refuse, .takes_anything = true};
}

}  // namespace

Command generate_command() {
  return python_command("generate", "Write text with a language model, or chat with it");
}

Command serve_command() {
  return python_command("serve", "Serve a language model through OpenAI's API");
}

}  // namespace tenon::cli
