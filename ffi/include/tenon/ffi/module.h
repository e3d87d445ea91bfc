// The packed functions that a shared library exports with TENON_EXPORT or TENON_EXPORT_CALL.
//
//   Module module = Module::load("./libkernels.so");
//   int sum = module["add"](1, 2).as<int>();
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/detail/elf.h"
#include "tenon/ffi/library.h"
#include "tenon/ffi/registry.h"

namespace tenon::ffi {

// What comes from a module stays valid after the module is dropped, as its code is never unloaded.
class Module {
 public:
  // `path` is as for Library::open. Each load makes the functions anew, closures included.
  static Module load(const std::string& path) { return Module(Library::open(path)); }

  explicit Module(Library library) : library_(std::move(library)) {
    constexpr std::string_view prefix = "tenon_export_";
    for (const std::string& symbol :
         detail::symbols_with_prefix(library_.native_handle(), prefix)) {
      const std::string name = symbol.substr(prefix.size());
      try {
        functions_->add(name, make_export(symbol));
      } catch (const Error& error) {
        throw error.within("while loading " + name + "() from " + library_.path());
      }
    }
  }

  // Sorted.
  std::vector<std::string> names() const { return functions_->names(); }

  // Null if there is none.
  Function find(std::string_view name) const { return functions_->find(name); }

  // Throws a KeyError that lists what there is.
  Function operator[](std::string_view name) const {
    try {
      return (*functions_)[name];
    } catch (const Error& error) {
      throw error.within("in the module " + library_.path());
    }
  }

  const Library& library() const { return library_; }

 private:
  Function make_export(const std::string& symbol) const {
    const TenonExport make = library_.find<int(TenonValue*)>(symbol);
    if (!make) throw Error("OSError", "the system's loader does not give out " + symbol);
    TenonValue result = tenon_none();
    if (make(&result) != 0) throw Error::adopt(result);
    return Value::adopt(result).as<Function>();
  }

  Library library_;
  std::shared_ptr<Registry> functions_ = std::make_shared<Registry>();
};

}  // namespace tenon::ffi
