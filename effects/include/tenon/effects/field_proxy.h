#pragma once

#include <vector>

#include "tenon/effects/proxy.h"
#include "tenon/effects/restorers.h"

namespace tenon::effects {

// For a C++ variable or data member, which is the language's form of a global or an attribute.
template <typename Value>
class FieldProxy final : public Proxy {
 public:
  Value get() const {
    check_usable();
    return log_.empty() ? field_ : log_.back();
  }

  void set(Value value) {
    check_usable();
    log_.push_back(std::move(value));
    edited([this] { log_.pop_back(); });
  }

  // Every value that was set, oldest first.
  const std::vector<Value>& log() const { return log_; }

  std::unique_ptr<Restorer> restorer() const override {
    return field_restorer(field_, [value = get()] { return value; });
  }

 private:
  friend class Journal;
  explicit FieldProxy(Value* field) : field_(*field) {}

  Value& field_;
  std::vector<Value> log_;
};

}  // namespace tenon::effects
