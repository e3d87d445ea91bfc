// Collecting faults, each with its line and its call chain.
#include "compiler/infer/interpreter.h"

namespace tenon::compiler {
namespace {

constexpr size_t kMostFaults = 50;
constexpr size_t kMostCallsShown = 12;

// Beyond one for each byte of the text, so only calls and unrolled loops can use them up.
constexpr int64_t kMostSteps = 500'000;

void erase_first(std::string& text, const std::string& part) {
  if (const size_t at = text.find(part); at != text.npos) text.erase(at, part.size());
}

}  // namespace

void Interpreter::move_to(Place place) {
  place_ = place;
  if (++steps_ > kMostSteps + std::ssize(module_.source.text)) {
    stop(fmt::format("calls expand to more than the limit of {} steps\n  use a loop", kMostSteps));
  }
  const std::string& path = module_.source.path;
  builder_.set_label(label_.empty() ? Source{path.substr(path.rfind('/') + 1)}.locate(place)
                                    : label_);
}

void Interpreter::report(Place place, std::string message) {
  const Source& source = module_.source;
  // The builder names an operation by its label, which would only repeat the place.
  const std::string label = Source{source.path.substr(source.path.rfind('/') + 1)}.locate(place);
  erase_first(message, fmt::format("\"{}\": ", label) == message.substr(0, label.size() + 4)
                           ? fmt::format("\"{}\": ", label)
                           : fmt::format(" \"{}\"", label));

  const std::pair key(place, message.substr(0, message.find('\n')));
  if (faults_.contains(key)) return;
  std::string chain;
  for (size_t shown = 0; shown < calls_.size(); ++shown) {
    if (shown == kMostCallsShown) {
      chain += fmt::format("\n  and {} more calls", calls_.size() - shown);
      break;
    }
    const CallSite& site = calls_.rbegin()[shown];
    const std::string& name = site.function->text;
    chain += fmt::format("\n  in {}, called at {}", name.empty() ? "a function" : name,
                         source.locate(site.place));
  }
  faults_.emplace(key, source.describe(place, message + chain));
  if (faults_.size() >= kMostFaults) throw Stop();
}

void Interpreter::stop(std::string message) {
  report(place_, std::move(message));
  throw Stop();
}

void Interpreter::throw_faults() const {
  std::string text;
  if (faults_.size() > 1) {
    text = fmt::format("{}{} faults", faults_.size() < kMostFaults ? "" : "the first ",
                       faults_.size());
  }
  for (const auto& fault : faults_) text += (text.empty() ? "" : "\n") + fault.second;
  throw Error(text);
}

}  // namespace tenon::compiler
