#include "cli/skeleton.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/display.h"
#include "formats/atomic_file.h"
#include "runtime/conformance/shell_word.h"
#include "sdk/src/errors.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;
using conformance::shell_word;

// In these, {0} is the backend's name and {1} where Tenon is installed, in quotes.
constexpr std::pair<const char*, const char*> kFiles[] = {
    {"backend.cc",
     R"(// A Tenon backend. tenon/plugins/vocabulary.h lists the operations that it can take on.
#include "tenon/plugins/kit.h"

namespace {{

using tenon::plugins::KernelCall;

void relu(const KernelCall& call) {{
  const auto x = call.operand(0).values<float>();
  const auto y = call.result().values<float>();
  for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] < 0 ? 0 : x[i];
}}

}}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {{
  return tenon::plugins::plugin_of(host, {{
      .name = "{0}",
      .version = "0.1.0",
      .score = 0,  // Used only when it is named. Above 100, it is asked before `cpu`.
      .kernels = {{{{"relu", relu, {{tenon::ffi::float32}}}}}},
  }});
}}
)"},
    {"CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.16)
project({0} CXX)

find_package(tenon_plugins REQUIRED)  # Set CMAKE_PREFIX_PATH to where Tenon is installed.

add_library({0} MODULE backend.cc)
target_link_libraries({0} PRIVATE tenon::plugins)
)"},
    {"BUILD", R"(load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

cc_binary(
    name = "lib{0}.so",
    srcs = ["backend.cc"],
    copts = ["-std=c++20"],
    linkshared = True,
    deps = ["@tenon//:kit"],
)
)"},
    {"tenon.BUILD", R"(load("@rules_cc//cc:cc_library.bzl", "cc_library")

cc_library(
    name = "kit",
    hdrs = glob(["include/tenon/**", "include/dlpack/**"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
)"},
    {"MODULE.bazel", R"(# For Bazel 9 and later.
bazel_dep(name = "rules_cc", version = "0.2.16")

folder = use_repo_rule("@bazel_tools//tools/build_defs/repo:local.bzl", "new_local_repository")

folder(name = "tenon", path = {1}, build_file = "//:tenon.BUILD")
)"},
    {"WORKSPACE", R"(# For Bazel 7 and 8.
new_local_repository(name = "tenon", path = {1}, build_file = "//:tenon.BUILD")

# Stands in for Bazel's own rule sets. Without these two lines, Bazel downloads them.
load("@tenon//:share/tenon/offline_rules.bzl", "offline_rules")
offline_rules()
)"},
    {".bazelrc", "common --noenable_bzlmod --enable_workspace\n"},
};

// The name goes into source files and commands, so it keeps only what is plain in all of them.
std::string name_after(const fs::path& folder) {
  std::string name = (folder.has_filename() ? folder : folder.parent_path()).filename();
  for (char& letter : name) {
    if (!std::isalnum(static_cast<unsigned char>(letter)) && letter != '-') letter = '_';
  }
  if (name.starts_with('-')) name[0] = '_';
  if (name.empty()) internal::fail("ValueError", "the backend needs a folder with a name");
  return name;
}

}  // namespace

void write_skeleton(const std::string& given) {
  const fs::path folder = fs::absolute(given).lexically_normal();
  const fs::path prefix = fs::canonical("/proc/self/exe").parent_path().parent_path();
  const std::string name = name_after(folder);
  for (const auto& [file, text] : kFiles) {
    if (fs::exists(folder / file)) {
      internal::fail("OSError", "{} is already there; choose another folder",
                     (folder / file).string());
    }
  }
  fs::create_directories(folder);
  for (const auto& [file, text] : kFiles) {
    formats::write_file(folder / file,
                        fmt::format(fmt::runtime(text), name, json_string(prefix.string())));
  }
  fmt::print(
      "Wrote the backend \"{0}\". To build, check and use it:\n"
      "  g++ -std=c++20 -O2 -shared -fPIC -I {1} {2} -o {3}\n"
      "  tenon plugins check {3}\n"
      "  tenon run MODEL --plugin-path {3} --backend {0}\n",
      name, printable(shell_word(prefix / "include")), printable(shell_word(folder / "backend.cc")),
      printable(shell_word(folder / ("lib" + name + ".so"))));
}

}  // namespace tenon::cli
