// A subcommand, described as plain data so that only main.cc includes the parser.
//
//   Command check_command() {
//     auto model = std::make_shared<ModelArguments>();
//     return {"check", "Find the problems in a model", model->flags(), [model] { ...; return 0; }};
//   }
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace tenon::cli {

struct Flag {
  // "-o,--output" is an option. A name without dashes, such as "MODEL", is a required positional.
  std::string names;
  // A bool is a switch, an int a count from 1, and a vector an option that may be repeated.
  std::variant<bool*, int*, double*, std::optional<uint64_t>*, std::string*,
               std::vector<std::string>*>
      target;
  std::string help;
  std::string placeholder = {};  // Stands for the value in the help, such as "FILE".
  std::vector<std::string> choices = {};
};
using Flags = std::vector<Flag>;

inline Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Command {
  std::string name;
  std::string help;
  Flags flags;
  // Owns what the flags point to, and returns the exit status. An exception is printed as
  // "error: ...", with status 1. With subcommands, this runs only if none is named.
  std::function<int()> run;
  std::vector<Command> subcommands = {};
  bool takes_anything = false;  // Its arguments are not parsed.
};

// Exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each is defined in the file of its name, and listed in main.cc.
Command run_command();
Command bench_command();
Command check_command();
Command explain_command();
Command plugins_command();
// These two are in text.cc.
Command generate_command();
Command serve_command();

}  // namespace tenon::cli
