#pragma once

#include <mutex>

#include "sdk/src/access.h"
#include "sdk/src/specialiser.h"

namespace tenon::internal {

struct ModelImpl {
  ModelImpl(Pipeline given_pipeline, Source given_source);
  ModelImpl(Pipeline given_pipeline, compiler::Program program);

  // Throws for a model that is compiled only when its inputs are seen.
  const Compilation& fixed() const;
  // The program that a traced function takes in. It throws likewise.
  const compiler::Program& for_tracing() const;
  // Throws, with the names that there are.
  size_t position_of_input(std::string_view name) const;
  // Borrows from `given`. None stands for an input that is left out.
  std::vector<TenonValue> by_position(const Inputs& given) const;

  Pipeline pipeline;
  Source source;

  // Exactly one of these is set.
  std::shared_ptr<const Compilation> compilation;
  std::unique_ptr<Specialiser> specialiser;
  std::string why_deferred;
  std::vector<std::string> warnings;
  std::map<std::string, std::string> metadata;

  std::vector<Port> inputs, outputs, state;
  std::vector<Fallback> fallbacks;
  std::map<std::string, size_t, std::less<>> input_positions;
  std::shared_ptr<const std::vector<std::string>> output_names;

 private:
  void adopt(compiler::Program program);
  void defer(formats::DeferredImport request);
  void index_ports();
  void check_likely_sizes();

  mutable std::once_flag recognising_;
  mutable compiler::Program recognised_;
};

template <class... Arguments>
Model make_model(Arguments... arguments) {
  return Access::make<Model>(std::make_shared<const ModelImpl>(std::move(arguments)...));
}

std::vector<std::string> names_of(const std::vector<Port>& ports);

}  // namespace tenon::internal
