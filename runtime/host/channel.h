// One of a backend's queues, and the buffers that wait for it before they are released.
//
// The sessions of a model share one channel to each device. Their work there is then in one order,
// so they can share pages, working memory and calls without waiting for each other's.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <thread>

#include "runtime/host/backend.h"

namespace tenon::runtime {

class Channel {
 public:
  explicit Channel(std::shared_ptr<const Backend> backend);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  const Backend& backend() const { return *backend_; }
  void* handle() const { return handle_; }

  // Throws the first failure since the last wait.
  void wait();
  // Any thread may call it, and it never waits for one that holds the channel.
  void release(void* buffer, size_t bytes) noexcept;

 private:
  friend class ChannelLock;

  void lock(const std::function<void()>& poll);
  void unlock() noexcept;
  void wait_and_defer_failure() noexcept;

  const std::shared_ptr<const Backend> backend_;
  void* handle_ = nullptr;
  TenonValue deferred_ = tenon_none();  // A failure that a wait inside `release` came upon.

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable unlocked_;
  std::thread::id holder_;
  int depth_ = 0;
  std::vector<void*> retired_;  // Work on the queue may still use these.
  size_t retired_bytes_ = 0;
};

// For each of a model's backends, the channel that its sessions share. Null for host memory.
using Channels = std::vector<std::shared_ptr<Channel>>;
// A backend that fails here is left out, as in open_backends.
Channels open_device_channels(Backends& backends, std::vector<std::string>& warnings);

// Has some channels to itself while it lives. A thread may take one that it already holds.
class ChannelLock {
 public:
  // While it waits it calls `poll`, unless that is empty, which may throw to give up.
  explicit ChannelLock(std::span<const std::shared_ptr<Channel>> channels,
                       const std::function<void()>& poll = {});
  ChannelLock(ChannelLock&&) = default;
  ~ChannelLock() { unlock_all(); }

 private:
  void unlock_all() noexcept;

  Channels held_;
};

}  // namespace tenon::runtime
