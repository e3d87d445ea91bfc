#include "backends/planning/step.h"

namespace tenon::planning {

std::string describe(const Step& step) {
  std::string text = step.kind + ": nodes";
  for (const int node : step.nodes) text += " " + std::to_string(node);
  text += ", buffers";
  for (const int buffer : step.buffers) text += " " + std::to_string(buffer);
  return text;
}

}  // namespace tenon::planning
