// The `tenon` command: parses the arguments, and turns failures into exit statuses.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <type_traits>

#include "cli/command.h"
#include "cli/display.h"
#include "tenon/sdk/version.h"

namespace tenon::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

std::vector<Command> commands() {
  return {run_command(),     bench_command(),    check_command(), explain_command(),
          plugins_command(), generate_command(), serve_command()};
}

template <class T>
CLI::Option* add_flag(CLI::App& parser, const Flag& flag, T& target) {
  if constexpr (std::is_same_v<T, bool>) {
    return parser.add_flag(flag.names, target, flag.help);
  } else if constexpr (std::is_same_v<T, int>) {
    return parser.add_option(flag.names, target, flag.help)
        ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  } else if constexpr (std::is_same_v<T, std::optional<uint64_t>>) {
    const auto unsigned_only = [](const std::string& text) {
      return text.starts_with('-') ? "it must not be negative" : "";
    };
    return parser.add_option(flag.names, target, flag.help)->check(unsigned_only);
  } else {
    return parser.add_option(flag.names, target, flag.help)->allow_extra_args(false);
  }
}

// Sets `chosen` to the innermost command that the arguments name.
void add_command(CLI::App& parent, const Command& command, const Command*& chosen) {
  CLI::App& parser = *parent.add_subcommand(command.name, command.help);
  parser.preparse_callback([&](size_t) { chosen = &command; });
  parser.require_subcommand(0, 1);
  if (command.takes_anything) parser.prefix_command()->set_help_flag();
  for (const Flag& flag : command.flags) {
    CLI::Option* option =
        std::visit([&](auto* target) { return add_flag(parser, flag, *target); }, flag.target);
    option->type_name(flag.placeholder)->required(!flag.names.starts_with('-'));
    if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
  }
  for (const Command& subcommand : command.subcommands) add_command(parser, subcommand, chosen);
}

int report(const char* message, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", printable(message, true).c_str());
  if (status == kBadUsage) std::fputs("  --help describes the arguments\n", stderr);
  return status;
}

int run(int argc, char** argv) {
  CLI::App parser("Compiles and runs tensor programs that have state.", "tenon");
  parser.set_version_flag("--version", "tenon " TENON_SDK_VERSION);
  parser.require_subcommand(0, 1);
  const std::vector<Command> table = commands();
  const Command* chosen = nullptr;
  for (const Command& command : table) add_command(parser, command, chosen);
  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (!chosen) {
    std::fputs(parser.help().c_str(), stderr);
    return kBadUsage;
  }
  const int status = chosen->run();
  if (std::fflush(stdout) != 0) return report("cannot write to the standard output", kFailed);
  return status;
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) {
  using namespace tenon::cli;
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    return report(error.what(), kBadUsage);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}
