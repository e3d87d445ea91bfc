// The CPU time that a container may use. oneTBB 2022.1 counts only the cores that it may run on.
#pragma once

#include <filesystem>
#include <optional>

namespace tenon::runtime {

// The least quota of the process's control group and of those above it, in cores and rounded up.
// `root` is the folder that holds `proc` and `sys`.
std::optional<int> cpu_quota(const std::filesystem::path& root);

}  // namespace tenon::runtime
