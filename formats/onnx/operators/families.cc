#include "formats/onnx/operators/families.h"

#include <unordered_map>

namespace tenon::formats::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto operators = [] {
    const std::vector<Family> families = {
        // clang-format off
        // clang-format on
    };
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const Family family : families) {
      for (const Operator& row : family) by_name.emplace(row.name, &row);
    }
    return by_name;
  }();
  const auto found = operators.find(name);
  return found == operators.end() ? nullptr : found->second;
}

}  // namespace tenon::formats::onnx
