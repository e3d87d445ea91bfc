// Running a model, and undoing what its runs did to its state.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/sdk/reports.h"
#include "tenon/sdk/types.h"

namespace tenon {

class Model;

using Inputs = std::map<std::string, Value, std::less<>>;

// The results of one run, in the model's order. They share no memory with the session.
class Outputs {
 public:
  // These throw unless there is such an output and it is a tensor.
  Tensor operator[](std::string_view name) const { return value(name).as<Tensor>(); }
  Tensor at(size_t position) const { return ffi::ValueSpan(values_)[position].as<Tensor>(); }

  // For sequences and optionals too.
  const Value& value(std::string_view name) const;
  const std::vector<Value>& values() const { return values_; }
  const std::vector<std::string>& names() const { return *names_; }
  size_t size() const { return values_.size(); }

 private:
  friend class Session;
  friend struct internal::Access;
  Outputs(std::shared_ptr<const std::vector<std::string>> names, std::vector<Value> values)
      : names_(std::move(names)), values_(std::move(values)) {}

  std::shared_ptr<const std::vector<std::string>> names_;
  std::vector<Value> values_;
};

// A point to which a session's state can return. It is released when its last copy is destroyed.
class Checkpoint {
 private:
  friend class Session;
  explicit Checkpoint(std::shared_ptr<const internal::CheckpointImpl> impl)
      : impl_(std::move(impl)) {}

  std::shared_ptr<const internal::CheckpointImpl> impl_;
};

// A model's state. Many sessions may share a model, but a call on a session that is in use fails at
// once, unless both calls are forks. A run that fails leaves the state as it was. One that has been
// moved from may only be assigned or destroyed.
class Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Float64 for a float32 input, and integers that fit, are converted.
  Outputs run(const Inputs& inputs);

  // The same by position, without the names' cost: one value for each of the model's inputs, where
  // none asks for the default, and one place for each output.
  void run(ffi::ValueSpan inputs, std::span<Value> outputs);

  // Runs once to warm up and once to time each step, and leaves the state as it was. The slowest
  // step comes first. `trace` is the path of a JSON file to write, which Perfetto opens.
  std::vector<ProfileRow> profile(const Inputs& inputs,
                                  const std::optional<std::string>& trace = std::nullopt);
  MemoryUse memory();

  // Makes the run in progress fail at its next step. Any thread may call this.
  void cancel();

  // While a checkpoint is held, runs log the bytes of state that they overwrite.
  Checkpoint checkpoint();
  // The checkpoint can be used again; later ones become stale.
  void rollback(const Checkpoint& mark);
  // Frees the log that only this checkpoint needs.
  void release(const Checkpoint& mark);

  // A session with the present state, and no checkpoints. The two share it until one writes.
  Session fork();

  // Each of these four edits can be rolled back, and changes nothing if it fails.
  // Back to the state of a new session.
  void reset();
  // Cuts the state that grows, such as a decoder's cache, to its first `length` positions.
  void truncate(int64_t length);
  // Makes item i of the batch what item rows[i] was. Rows may be repeated or left out.
  void select(const std::vector<int64_t>& rows);
  // Replaces the named state with copies of these tensors, and leaves the rest.
  void assign(const std::map<std::string, Tensor>& state);

  // Frees the memory that this session and its model keep only to make later runs faster.
  void trim();

  // A copy of the state, by name. State whose sizes the first run decides is absent until then.
  std::map<std::string, Tensor> state();
  // Writes the state as safetensors, whole or not at all, for Model::session to read.
  void save(const std::string& path);

  const Model& model() const;

 private:
  friend struct internal::Access;
  explicit Session(std::unique_ptr<internal::SessionImpl> impl);

  std::unique_ptr<internal::SessionImpl> impl_;
};

// Runs each session on its own inputs, as separate runs would, but reads each weight once for all
// of them. They must be different sessions of one model. If it fails, none of them has changed, and
// the error names the position of the one at fault.
std::vector<Outputs> run_batch(const std::vector<Session*>& sessions,
                               const std::vector<Inputs>& inputs);
std::vector<Outputs> run_batch(std::vector<Session>& sessions, const std::vector<Inputs>& inputs);

}  // namespace tenon
