#include "sdk/src/specialiser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sdk/src/errors.h"

namespace tenon::internal {
namespace {

// An empty sequence has no rank, and any will do.
int rank_of(ffi::ValueView value) {
  if (value.is<ffi::TensorView>()) return value.as<ffi::TensorView>().rank();
  if (!value.is<ffi::Array>() || value.as<ffi::Array>().empty()) return 1;
  return rank_of(value.as<ffi::Array>()[0]);
}

std::string key_of(const formats::OnnxOptions& facts) {
  std::string key;
  for (const auto& [name, rank] : facts.ranks) key += fmt::format("{};", rank);
  for (const auto& [name, shape] : facts.shapes) key += fmt::format("{};", fmt::join(shape, ","));
  for (const auto& [name, value] : facts.values) {
    key += fmt::format("{}:{};", fmt::join(value.shape, ","), value.bytes());
  }
  return key;
}

}  // namespace

Specialiser::Specialiser(const formats::DeferredImport& first) : inputs_(first.inputs) {
  learn(first);
}

bool Specialiser::learn(const formats::DeferredImport& request) {
  const size_t before = values_.size() + ranks_.size() + shapes_.size();
  values_.insert(request.values.begin(), request.values.end());
  ranks_.insert(request.ranks.begin(), request.ranks.end());
  shapes_.insert(request.shapes.begin(), request.shapes.end());
  cases_.clear();
  return values_.size() + ranks_.size() + shapes_.size() > before;
}

formats::OnnxOptions Specialiser::facts_of(ffi::ValueSpan arguments) const {
  formats::OnnxOptions facts;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const compiler::Input& input = inputs_[i];
    const bool is_default = arguments[i].is_none() && input.fallback;
    const Value fallback = is_default ? Value(tensor_of(*input.fallback)) : Value();
    const ffi::ValueView given = is_default ? ffi::ValueView(fallback.raw()) : arguments[i];
    if (given.is_none() && !input.optional)
      fail("TypeError", "input \"{}\" is missing", input.name);
    if (ranks_.contains(input.name)) facts.ranks[input.name] = rank_of(given);
    if (!values_.contains(input.name) && !shapes_.contains(input.name)) continue;
    if (!given.is<ffi::TensorView>())
      fail("TypeError", "input \"{}\" must be a tensor", input.name);
    const auto tensor = given.as<ffi::TensorView>();
    if (values_.contains(input.name)) facts.values[input.name] = constant_of(tensor);
    if (shapes_.contains(input.name)) {
      facts.shapes[input.name].assign(tensor.shape().begin(), tensor.shape().end());
    }
  }
  return facts;
}

std::shared_ptr<const Compilation> Specialiser::compilation_for(const Pipeline& pipeline,
                                                                const Source& source,
                                                                ffi::ValueSpan arguments) {
  while (true) {
    std::unique_lock lock(mutex_);
    const formats::OnnxOptions facts = facts_of(arguments);
    const std::string key = key_of(facts);
    const auto known = std::ranges::find(cases_, key, &Case::first);
    if (known != cases_.end()) {
      std::rotate(cases_.begin(), known, known + 1);
      return cases_.front().second;
    }
    const size_t lessons = lessons_;
    lock.unlock();  // Other threads' cases need not wait for this one.
    try {
      const auto compilation = pipeline.compile(
          pipeline.apply_signature(pipeline.read(source, facts)), runtime::StateUse::kHandedOn);
      lock.lock();
      cases_.emplace_front(key, compilation);
      if (cases_.size() > kKept) cases_.pop_back();
      return compilation;
    } catch (const formats::DeferredImport& request) {
      lock.lock();
      lessons_ += learn(request);
      if (lessons_ == lessons) throw;
    }
  }
}

}  // namespace tenon::internal
