#include "sdk/src/errors.h"

#include "compiler/ir/error.h"
#include "compiler/ir/interrupt.h"
#include "tenon/effects/error.h"

namespace tenon::internal {

void rethrow_as_error(const char* fault) {
  try {
    throw;
  } catch (const compiler::Interrupted& interrupted) {
    std::rethrow_exception(interrupted.cause);
  } catch (const compiler::Error& error) {
    throw Error(fault, error.what());
  } catch (const abstract::Error& error) {
    throw Error(fault, error.what());
  } catch (const effects::Error& error) {
    throw Error("StateError", error.what());
  } catch (const std::bad_alloc&) {
    throw Error("MemoryError", "out of memory");
  }
}

std::string quoted_names(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  std::string text = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    text += fmt::format("{}\"{}\"", i ? ", " : "", names[i]);
  }
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

}  // namespace tenon::internal
