// A session in a static object, which is destroyed after the globals of the plugins that it loaded.
#include "tenon/tenon.h"

namespace {

std::optional<tenon::Session> session;

}  // namespace

int main() {
  const char* text = "tenon 1\nfn main(x: f32[2], kept: ref<f32[2]>) { kept[...] += x }";
  session = tenon::load_from_memory(text, {.backend = "opaque"}).session();
  session->run({{"x", tenon::Tensor({1.f, 2.f}, {2})}});
}
