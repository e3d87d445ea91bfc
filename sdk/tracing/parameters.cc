#include <algorithm>

#include "formats/atomic_file.h"
#include "sdk/src/errors.h"
#include "sdk/src/model_impl.h"

namespace tenon {

NamedRefs Model::parameters() const {
  NamedRefs refs;
  for (const compiler::Input& input : impl_->fixed().program.inputs) {
    if (!input.fallback || !is_floating(input.fallback->dtype)) continue;
    if (!impl_->input_positions.contains(input.name)) continue;
    refs.emplace(input.name, Ref(internal::tensor_of(*input.fallback), {input.name}));
  }
  return refs;
}

void Model::save_onnx(const NamedRefs& parameters, const std::string& path) const {
  const std::string_view original = impl_->source.contents.bytes;
  if (impl_->source.format() != internal::Source::Format::kOnnx) {
    internal::fail("ValueError", "only a model that was read from ONNX can be written back to it");
  }
  const std::vector<compiler::Input>& inputs = impl_->fixed().program.inputs;
  std::vector<Tensor> copies;
  std::map<std::string, std::string_view> contents;
  for (const auto& [name, ref] : parameters) {
    const auto input = std::ranges::find(inputs, name, &compiler::Input::name);
    const Tensor& tuned = copies.emplace_back(ref.read());
    if (input == inputs.end() || !input->fallback) {
      internal::fail("KeyError", "\"{}\" is not one of the model's parameters", name);
    }
    const compiler::Constant& old = *input->fallback;
    if (tuned.dtype() != DType(old.dtype) || !std::ranges::equal(tuned.shape(), old.shape) ||
        old.dtype.bits < 8) {
      internal::fail("TypeError", "parameter \"{}\" is {}, and cannot be written from {}", name,
                     ffi::describe(old.dtype, old.shape),
                     ffi::describe(tuned.dtype(), tuned.shape()));
    }
    contents[name] = {static_cast<const char*>(tuned.data()), tuned.bytes()};
  }
  internal::translated(
      [&] { formats::write_file(path, formats::replace_initializers(original, contents)); });
}

}  // namespace tenon
