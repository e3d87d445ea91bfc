// `tenon plugins check` without the rest of Tenon, so that a backend's test builds quickly:
//
//   driver PLUGIN [only=OPERATION[/DTYPE[/NUMBER]]]... [cases=N] [device=N] [timeout=S]
//   [OPTION=VALUE]...
#include <string>

#include "runtime/conformance/conformance.h"

int main(int argc, char** argv) {
  tenon::conformance::Options options;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i], name = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(argument.find('=') + 1);
    if (i == 1) {
      options.plugin = argument;
    } else if (name == "only") {
      options.only.push_back(value);
    } else if (name == "cases") {
      options.cases = std::stoi(value);
    } else if (name == "device") {
      options.device = std::stoi(value);
    } else if (name == "timeout") {
      options.timeout_seconds = std::stoi(value);
    } else {
      options.backend_options[name] = value;
    }
  }
  return tenon::conformance::check(options) ? 0 : 1;
}
