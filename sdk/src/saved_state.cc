// A session's state as a safetensors file. docs/state.md describes the format.
#include "formats/tensors/convert.h"
#include "formats/tensors/tensors.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

using internal::fail;

constexpr char kVersionKey[] = "tenon.state";
constexpr char kVersion[] = "1";

std::string unstarted_key(const std::string& name) { return "tenon.unstarted." + name; }

void check_version(const formats::Metadata& metadata) {
  const auto version = metadata.find(kVersionKey);
  if (version == metadata.end()) fail("StateError", "it holds tensors, but no session saved them");
  if (version->second != kVersion) {
    fail("StateError", "it has format version {}, and this Tenon reads version {}; use a newer one",
         version->second, kVersion);
  }
}

// One for each port; null for state that had not started.
std::vector<Tensor> arrange(const formats::Safetensors& file, const std::vector<Port>& ports) {
  std::map<std::string, Tensor> unused;
  for (const auto& [name, tensor] : file.tensors) unused[name] = tensor;
  std::vector<Tensor> tensors;
  for (const Port& port : ports) {
    const auto stored = unused.extract(port.name);
    if (!stored && !file.metadata.contains(unstarted_key(port.name))) {
      fail("StateError", "it lacks the state \"{}\", so another model saved it", port.name);
    }
    const bool was_widened = stored && port.dtype.bits < 8;
    tensors.push_back(was_widened ? formats::convert(stored.mapped(), port.dtype, port.name)
                      : stored    ? stored.mapped()
                                  : Tensor());
  }
  if (!unused.empty()) {
    fail("StateError", "it has the state \"{}\", which this model lacks", unused.begin()->first);
  }
  return tensors;
}

}  // namespace

void Session::save(const std::string& path) {
  const std::map<std::string, Tensor> started = state();
  std::vector<formats::NamedTensor> tensors;
  formats::Metadata metadata{{kVersionKey, kVersion}};
  for (const Port& port : model().state()) {
    if (started.contains(port.name)) {
      tensors.push_back({port.name, started.at(port.name)});
    } else {
      metadata[unstarted_key(port.name)] = "true";
    }
  }
  internal::translated([&] { formats::write_safetensors(path, tensors, metadata); });
}

Session Model::session(const std::string& saved_state) const {
  Session made = session();
  const auto file = internal::translated([&] { return formats::read_safetensors(saved_state); });
  try {
    check_version(file.metadata);
    const std::vector<Tensor> tensors = arrange(file, state());
    if (!tensors.empty()) {
      internal::translated([&] { internal::impl_of(made).idle().set_state(tensors); },
                           "StateError");
    }
  } catch (const Error& error) {
    throw Error(std::string(error.kind()), saved_state + ": " + error.what());
  }
  return made;
}

}  // namespace tenon
