#include "runtime/host/channel.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace tenon::runtime {
namespace {

// A wait in the middle of a run would cut its launches in two, so it takes this much to cause one.
constexpr size_t kMostRetiredBytes = size_t{64} << 20;
constexpr std::chrono::milliseconds kPollInterval{10};

}  // namespace

Channel::Channel(std::shared_ptr<const Backend> backend) : backend_(std::move(backend)) {
  if (const auto create = backend_->plugin().create_queue)
    checked(create, backend_->context(), &handle_);
}

Channel::~Channel() {
  if (plugins::exiting()) return;
  tenon_value_release(&deferred_);
  const TenonPlugin& plugin = backend_->plugin();
  if (plugin.destroy_queue) plugin.destroy_queue(backend_->context(), handle_);
  for (void* const buffer : retired_) plugin.release(backend_->context(), buffer);
}

// A failed wait may leave work to do, so it is the next that releases the buffers.
void Channel::wait() {
  const TenonPlugin& plugin = backend_->plugin();
  if (!plugin.wait && !backend_->memory()) return;
  TenonValue earlier = std::exchange(deferred_, tenon_none());
  std::unique_lock lock(mutex_);
  const size_t idle = retired_.size();
  retired_bytes_ = 0;
  lock.unlock();
  try {
    if (plugin.wait) checked(plugin.wait, backend_->context(), handle_);
  } catch (const ffi::Error&) {
    if (earlier.tag == TENON_NONE) throw;
    throw ffi::Error::adopt(earlier);
  }
  lock.lock();
  for (void* const buffer : std::span(retired_).first(idle))
    plugin.release(backend_->context(), buffer);
  retired_.erase(retired_.begin(), retired_.begin() + static_cast<ptrdiff_t>(idle));
  if (earlier.tag != TENON_NONE) throw ffi::Error::adopt(earlier);
}

void Channel::wait_and_defer_failure() noexcept {
  try {
    wait();
  } catch (...) {
    ffi::fail_with_current_exception(&deferred_);
  }
}

void Channel::release(void* buffer, size_t bytes) noexcept {
  if (plugins::exiting()) return;
  std::unique_lock lock(mutex_);
  try {
    retired_.push_back(buffer);
  } catch (const std::bad_alloc&) {
    return;  // It is lost, which is better than releasing it too early.
  }
  retired_bytes_ += bytes;
  const bool is_due = holder_ == std::this_thread::get_id() && retired_bytes_ > kMostRetiredBytes;
  if (depth_ > 0 && !is_due) return;
  holder_ = std::this_thread::get_id();
  ++depth_;
  lock.unlock();
  wait_and_defer_failure();
  unlock();
}

void Channel::lock(const std::function<void()>& poll) {
  std::unique_lock lock(mutex_);
  const auto is_available = [&] { return depth_ == 0 || holder_ == std::this_thread::get_id(); };
  while (!unlocked_.wait_for(lock, kPollInterval, is_available)) {
    lock.unlock();
    if (poll) poll();
    lock.lock();
  }
  holder_ = std::this_thread::get_id();
  ++depth_;
}

void Channel::unlock() noexcept {
  std::unique_lock lock(mutex_);
  while (depth_ == 1 && !retired_.empty() && deferred_.tag == TENON_NONE && !plugins::exiting()) {
    lock.unlock();
    wait_and_defer_failure();
    lock.lock();
  }
  if (--depth_ > 0) return;
  holder_ = {};
  unlocked_.notify_one();
}

Channels open_device_channels(Backends& backends, std::vector<std::string>& warnings) {
  Channels channels;
  for (auto next = backends.begin(); next != backends.end();) {
    const std::shared_ptr<const Backend>& backend = *next;
    try {
      channels.push_back(backend->memory() ? std::make_shared<Channel>(backend) : nullptr);
      ++next;
    } catch (const ffi::Error& error) {
      if (backend->is_named() || backends.size() == 1) throw;
      warnings.push_back(warning_of_failure_to_open(backend->name(), error));
      next = backends.erase(next);
    }
  }
  return channels;
}

// In the order of their addresses, so that two threads cannot each hold what the other wants.
ChannelLock::ChannelLock(std::span<const std::shared_ptr<Channel>> channels,
                         const std::function<void()>& poll) {
  Channels wanted;
  std::ranges::remove_copy(channels, std::back_inserter(wanted), nullptr);
  std::ranges::sort(wanted);
  held_.reserve(wanted.size());
  try {
    for (const std::shared_ptr<Channel>& channel : wanted) {
      channel->lock(poll);
      held_.push_back(channel);
    }
  } catch (...) {
    unlock_all();
    throw;
  }
}

void ChannelLock::unlock_all() noexcept {
  for (; !held_.empty(); held_.pop_back()) held_.back()->unlock();
}

}  // namespace tenon::runtime
