// Reading and editing a session's state.
#include <algorithm>

#include "formats/tensors/convert.h"
#include "sdk/src/errors.h"
#include "sdk/src/session_impl.h"

namespace tenon {
namespace {

template <class Edit>
void edit(internal::SessionImpl& session, Edit change) {
  const auto turn = session.turns.take();
  internal::translated([&] { change(session.idle()); }, "StateError");
}

}  // namespace

void Session::reset() {
  edit(*impl_, [](runtime::Session& session) { session.reset(); });
}

void Session::truncate(int64_t length) {
  edit(*impl_, [&](runtime::Session& session) { session.truncate(length); });
}

void Session::select(const std::vector<int64_t>& rows) {
  edit(*impl_, [&](runtime::Session& session) { session.select(rows); });
}

void Session::assign(const std::map<std::string, Tensor>& state) {
  const std::vector<Port>& ports = model().state();
  edit(*impl_, [&](runtime::Session& session) {
    const std::vector<std::string>& names = session.state_names();
    std::vector<Tensor> tensors(names.size());
    for (const auto& [name, tensor] : state) {
      const auto port = std::ranges::find(ports, name, &Port::name);
      if (port == ports.end()) {
        internal::fail("KeyError", "the model has no state \"{}\"; its state is {}", name,
                       internal::quoted_names(internal::names_of(ports)));
      }
      if (!tensor) internal::fail("TypeError", "the tensor for the state \"{}\" is null", name);
      tensors[std::ranges::find(names, name) - names.begin()] =
          tensor.dtype() == port->dtype
              ? tensor
              : formats::convert(tensor, port->dtype, fmt::format("state \"{}\"", name));
    }
    session.set_state(tensors, runtime::Session::Absent::kKept);
  });
}

void Session::trim() {
  edit(*impl_, [](runtime::Session& session) { session.trim(); });
}

std::map<std::string, Tensor> Session::state() {
  const auto turn = impl_->turns.take();
  return internal::translated([&] {
    std::map<std::string, Tensor> named;
    const std::vector<Port>& ports = model().state();
    if (ports.empty()) return named;
    runtime::Session& session = impl_->idle();
    const std::vector<Tensor> tensors = session.state();
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::string& name = session.state_names()[i];
      if (tensors[i] && std::ranges::count(ports, name, &Port::name)) named[name] = tensors[i];
    }
    return named;
  });
}

}  // namespace tenon
