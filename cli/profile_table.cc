#include "cli/profile_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "cli/display.h"

namespace tenon::cli {
namespace {

// Such as "a, b, c and 9 more".
std::string first_few(const std::vector<std::string>& items) {
  constexpr size_t kMostShown = 4;
  const auto shown = std::span(items).first(std::min(items.size(), kMostShown));
  const std::string text = fmt::format("{}", fmt::join(shown, ", "));
  if (shown.size() == items.size()) return text;
  return fmt::format("{} and {} more", text, items.size() - shown.size());
}

void print_time(double seconds, double total, const std::string& what) {
  fmt::print("{:10.3f} ms {:5.1f}%  {}\n", 1000 * seconds, total > 0 ? 100 * seconds / total : 0,
             printable(what));
}

void print_totals(const std::map<std::string, double>& parts, double total) {
  std::vector<std::pair<double, std::string>> sorted;
  for (const auto& [name, seconds] : parts) sorted.emplace_back(seconds, name);
  std::ranges::sort(sorted, std::greater());
  for (const auto& [seconds, name] : sorted) print_time(seconds, total, name);
  fmt::print("\n");
}

std::string row_text(const ProfileRow& row) {
  std::string text = fmt::format("{} on {}", row.kind, row.backend);
  if (row.calls > 1) text += fmt::format(", {} calls", row.calls);
  if (!row.nodes.empty()) text += "  " + first_few(row.nodes);
  return fmt::format("{}  ({}) -> ({})", text, first_few(row.inputs), first_few(row.outputs));
}

}  // namespace

void print_profile(const std::vector<ProfileRow>& rows) {
  std::map<std::string, double> by_backend, by_kind;
  double total = 0;
  for (const ProfileRow& row : rows) {
    by_backend["all of " + row.backend] += row.seconds;
    by_kind[fmt::format("every {} on {}", row.kind, row.backend)] += row.seconds;
    total += row.seconds;
  }
  fmt::print("== profile, of one run\n");
  print_totals(by_backend, total);
  print_totals(by_kind, total);
  for (const ProfileRow& row : rows) print_time(row.seconds, total, row_text(row));
}

}  // namespace tenon::cli
