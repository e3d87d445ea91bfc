// Functions by name.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/function.h"

namespace tenon::ffi {

// An ordinary object that someone owns: there is no global one. Threads may share it.
class Registry {
 public:
  // Throws if the name is taken.
  void add(const std::string& name, Function function) {
    require_function(name, function);
    const std::lock_guard lock(mutex_);
    if (!functions_.try_emplace(name, std::move(function)).second) {
      throw Error("ValueError", "a function named \"" + name + "\" is already registered");
    }
  }
  void add(const Function& function) { add(std::string(function.name()), function); }
  template <class Callable>
  void add(const std::string& name, Callable callable) {
    add(name, Function(name, std::move(callable)));
  }

  // These two return the function that had the name, or a null one. Its holders can still call it.
  Function replace(const std::string& name, Function function) {
    require_function(name, function);
    const std::lock_guard lock(mutex_);
    return std::exchange(functions_[name], std::move(function));
  }
  Function remove(const std::string& name) {
    const std::lock_guard lock(mutex_);
    auto node = functions_.extract(name);
    return node ? std::move(node.mapped()) : Function();
  }

  // Null if there is none.
  Function find(std::string_view name) const {
    const std::lock_guard lock(mutex_);
    const auto found = functions_.find(name);
    return found == functions_.end() ? Function() : found->second;
  }

  // Throws a KeyError that lists what there is.
  Function operator[](std::string_view name) const {
    if (Function function = find(name)) return function;
    throw Error("KeyError",
                "there is no function named \"" + std::string(name) + "\"; " + describe_names());
  }

  // Sorted.
  std::vector<std::string> names() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> names;
    for (const auto& entry : functions_) names.push_back(entry.first);
    return names;
  }

 private:
  static void require_function(const std::string& name, const Function& function) {
    if (!function) throw Error("ValueError", "a null function cannot be named \"" + name + "\"");
  }

  std::string describe_names() const {
    constexpr size_t most_shown = 20;
    const std::vector<std::string> all = names();
    std::string text = all.empty() ? "there are none" : "the names are ";
    for (size_t i = 0; i < all.size() && i < most_shown; ++i) text += (i ? ", " : "") + all[i];
    if (all.size() > most_shown)
      text += " and " + std::to_string(all.size() - most_shown) + " more";
    return text;
  }

  // No function dies under the lock, since its destructor may use the registry.
  mutable std::mutex mutex_;
  std::map<std::string, Function, std::less<>> functions_;
};

}  // namespace tenon::ffi
