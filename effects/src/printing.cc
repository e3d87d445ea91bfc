#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "tenon/effects/effect.h"

namespace tenon::effects {
namespace {

std::string_view escape_for(const Effect& effect) {
  if (effect.is(kRead)) return "\x1b[32m";   // Green.
  if (effect.is(kWrite)) return "\x1b[31m";  // Red.
  if (effect.is(kAccum)) return "\x1b[33m";  // Yellow.
  return "\x1b[35m";                         // Magenta.
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool leads_to_terminal(const std::ostream& stream) {
  if (&stream == &std::cout) return isatty(STDOUT_FILENO);
  return (&stream == &std::cerr || &stream == &std::clog) && isatty(STDERR_FILENO);
}

}  // namespace

std::string to_string(const Effect& effect, Colour colour) {
  std::string name(effect.kind().name);
  if (colour == Colour::kOn) name = std::string(escape_for(effect)) + name + "\x1b[0m";
  if (effect.on_input()) return name + "<" + std::to_string(effect.input()) + ">";
  return name + "<%" + std::to_string(static_cast<uint64_t>(effect.variable())) + ">";
}

std::string to_string(const EffectSet& effects, Colour colour) {
  std::string text;
  for (const Effect& effect : effects) {
    if (!text.empty()) text += ", ";
    text += to_string(effect, colour);
  }
  return "{" + text + "}";
}

Colour colour_for(const std::ostream& stream) {
  const bool wanted = environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  return wanted && leads_to_terminal(stream) ? Colour::kOn : Colour::kOff;
}

std::ostream& operator<<(std::ostream& stream, const Effect& effect) {
  return stream << to_string(effect, colour_for(stream));
}

std::ostream& operator<<(std::ostream& stream, const EffectSet& effects) {
  return stream << to_string(effects, colour_for(stream));
}

}  // namespace tenon::effects
