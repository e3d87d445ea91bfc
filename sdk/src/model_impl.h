#pragma once

#include "sdk/src/specialiser.h"

namespace tenon {

struct Model::Impl {
  Impl(internal::Pipeline given_pipeline, internal::Source given_source);
  Impl(internal::Pipeline given_pipeline, compiler::Program program);

  // Throws for a model that is compiled only when its inputs are seen.
  const internal::Compilation& fixed() const;
  // Throws, with the names that there are.
  size_t position_of_input(std::string_view name) const;

  internal::Pipeline pipeline;
  internal::Source source;

  // Exactly one of these is set.
  std::shared_ptr<const internal::Compilation> compilation;
  std::unique_ptr<internal::Specialiser> specialiser;
  std::string why_deferred;

  std::vector<Port> inputs, outputs, state;
  std::map<std::string, size_t, std::less<>> input_positions;
  std::shared_ptr<const std::vector<std::string>> output_names;

 private:
  void adopt(compiler::Program program);
  void index_ports();
};

namespace internal {

std::vector<std::string> names_of(const std::vector<Port>& ports);

}  // namespace internal
}  // namespace tenon
