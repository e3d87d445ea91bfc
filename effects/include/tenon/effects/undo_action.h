#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace tenon::effects {

// Any callable that takes no arguments. Unlike std::function, it accepts one that can only be
// moved, and holds up to 96 bytes of captures without allocating.
class UndoAction {
 public:
  UndoAction() = default;

  template <typename Callable>
  requires(!std::is_same_v<Callable, UndoAction> && std::is_invocable_v<Callable&>)
      UndoAction(Callable callable) {
    if constexpr (sizeof(Callable) <= kInlineBytes &&
                  alignof(Callable) <= alignof(std::max_align_t) &&
                  std::is_nothrow_move_constructible_v<Callable>) {
      new (storage_) Callable(std::move(callable));
      operations_ = &kOperations<Callable>;
    } else {
      *this = [boxed = std::make_unique<Callable>(std::move(callable))] { (*boxed)(); };
    }
  }

  UndoAction(UndoAction&& other) noexcept { *this = std::move(other); }

  UndoAction& operator=(UndoAction&& other) noexcept {
    if (this == &other) return *this;
    if (operations_) operations_->destroy(storage_);
    operations_ = std::exchange(other.operations_, nullptr);
    if (operations_) operations_->relocate(storage_, other.storage_);
    return *this;
  }

  ~UndoAction() {
    if (operations_) operations_->destroy(storage_);
  }

  // An empty action does nothing.
  void operator()() {
    if (operations_) operations_->call(storage_);
  }

 private:
  static constexpr size_t kInlineBytes = 96;

  struct Operations {
    void (*call)(void* self);
    void (*relocate)(void* to, void* from);
    void (*destroy)(void* self);
  };

  template <typename Callable>
  static constexpr Operations kOperations = {
      [](void* self) { (*static_cast<Callable*>(self))(); },
      [](void* to, void* from) {
        new (to) Callable(std::move(*static_cast<Callable*>(from)));
        static_cast<Callable*>(from)->~Callable();
      },
      [](void* self) { static_cast<Callable*>(self)->~Callable(); },
  };

  alignas(std::max_align_t) std::byte storage_[kInlineBytes];
  const Operations* operations_ = nullptr;
};

}  // namespace tenon::effects
