// The packed functions that a shared library exports with the macros of export.h or c_api.h.
//
//   Module module = Module::load("./libkernels.so");
//   int sum = module["add"](1, 2).as<int>();
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/containers.h"
#include "tenon/ffi/detail/library_file.h"
#include "tenon/ffi/library.h"
#include "tenon/ffi/registry.h"

namespace tenon::ffi {

// What comes from a module stays valid after the module is dropped, as its code is never unloaded.
class Module {
 public:
  // `path` is as for Library::open. Each load makes the functions anew, closures included.
  static Module load(const std::string& path) { return Module(Library::open(path)); }

  explicit Module(Library library) : library_(std::move(library)) {
    if (const TenonExport make_table = own_export("tenon_module")) {
      add_table(make_table);
    } else {
      add_separate_exports();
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
  TenonExport own_export(const std::string& symbol) const {
    return reinterpret_cast<TenonExport>(detail::own_symbol(library_.native_handle(), symbol));
  }

  static Value made_by(TenonExport make) {
    TenonValue result = tenon_none();
    if (make(&result) != 0) throw Error::adopt(result);
    return Value::adopt(result);
  }

  void add_table(TenonExport make_table) {
    try {
      const Map table = made_by(make_table).as<Map>();
      for (const auto& [name, function] : table) {
        functions_->add(name.as<std::string>(), function.as<Function>());
      }
    } catch (const Error& error) {
      throw error.within("while loading the table of functions from " + library_.path());
    }
  }

  void add_separate_exports() {
    constexpr std::string_view prefix = "tenon_export_";
    for (const std::string& symbol :
         detail::own_symbols(library_.native_handle(), library_.path(), prefix)) {
      const std::string name = symbol.substr(prefix.size());
      try {
        functions_->add(name, made_by(own_export(symbol)).as<Function>());
      } catch (const Error& error) {
        throw error.within("while loading " + name + "() from " + library_.path());
      }
    }
  }

  Library library_;
  std::shared_ptr<Registry> functions_ = std::make_shared<Registry>();
};

}  // namespace tenon::ffi
