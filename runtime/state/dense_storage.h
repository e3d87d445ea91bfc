// The contents of a ref in one buffer. Forks share it until one of them writes.
#pragma once

#include "runtime/state/ref_storage.h"

namespace tenon::runtime {

class DenseStorage final : public RefStorage {
 public:
  explicit DenseStorage(const Backend* memory) : memory_(memory) {}

  void begin(effects::UndoLog* log) override;

  bool has_started() const override { return allocation_.contents.owner != nullptr; }
  // Room to grow lies between the rows, so the strides may have gaps.
  const RuntimeValue& contents() const override { return allocation_.contents; }
  RuntimeValue copy_to_host(Queues& queues) const override;
  size_t bytes() const override { return allocation_.bytes; }

  void assign(const RuntimeValue& value, Queues& queues) override;
  void adopt(const RuntimeValue& value, Queues& queues) override;
  void assign_zeros(compiler::DType dtype, std::span<const int64_t> shape, Queues& queues) override;
  void clear() override;

  void append(const RuntimeValue& value, int axis, Queues& queues) override;
  void keep(int axis, int64_t start, int64_t length, Queues& queues) override;
  void select(int axis, std::span<const int64_t> rows, Queues& queues) override;

  std::shared_ptr<RefStorage> fork(bool has_checkpoint, Queues& queues) const override;
  void trim() override { pool_ = {}; }

  // To write a part in place, take it from these contents and `save` it first.
  const RuntimeValue& writable_contents(Queues& queues);
  void save(const RuntimeValue& part, Queues& queues);
  bool needs_saving() const { return log_ && !saved_whole_; }

 private:
  struct Allocation {
    RuntimeValue contents;
    compiler::Integers capacity;  // Counted from where the contents now start.
    size_t bytes = 0;
    bool in_log = false;  // The log may need more of this buffer than the contents.
    // Each fork that shares the buffer has a copy. Views hold the buffer too, but never write it.
    std::shared_ptr<char> sharers;
  };

  Allocation allocate(std::span<const int64_t> shape, compiler::Integers capacity,
                      Queues& queues) const;
  void log_replacement();
  void move_to(compiler::Integers capacity, Queues& queues);

  const Backend* memory_;
  Allocation allocation_;
  Pool pool_;
  RuntimeValue scratch_;

  // Since `begin`.
  effects::UndoLog* log_ = nullptr;
  bool replaced_ = false;
  bool saved_whole_ = false;
  size_t saved_bytes_ = 0;
  uint64_t logged_axes_ = 0;
};

}  // namespace tenon::runtime
