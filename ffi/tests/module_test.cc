#include "tenon/ffi/module.h"

#include <fstream>
#include <iterator>

#include "ffi/tests/expect_error.h"
#include "tenon/ffi/containers.h"

namespace tenon::ffi {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Module load(const std::string& name) { return Module::load("ffi/tests/lib" + name + ".so"); }

// The parameter is the compiler that built the modules.
class Modules : public testing::TestWithParam<std::string> {
 protected:
  Module cxx() const { return load(GetParam() + "_cxx_module"); }
  Module c() const { return load(GetParam() + "_c_module"); }
};

INSTANTIATE_TEST_SUITE_P(Compilers, Modules, testing::Values("gcc", "clang"));

TEST_P(Modules, ListAndCallTheirExports) {
  EXPECT_THAT(c().names(), ElementsAre("add", "apply", "repeat_first"));
  EXPECT_EQ(cxx().names().size(), 9);
  EXPECT_EQ(c()["add"](2, 3).as<int>(), 5);
  EXPECT_EQ(cxx()["add"](2, 3).as<int>(), 5);
  EXPECT_EQ(cxx()["greet"].signature()->str(), "(string) -> string");
  EXPECT_FALSE(c().find("greet"));
  EXPECT_THAT(FAILURE(c()["ad"]),
              HasSubstr("the names are add, apply, repeat_first\n  in the module"));
}

TEST_P(Modules, LeaveAStringThatOutlivesThem) {
  const Value text = cxx()["greet"]("you");
  EXPECT_EQ(text.as<std::string>(), "hello, you");
}

TEST_P(Modules, StayMappedForTheirTensorsFunctionsAndObjects) {
  const Tensor ones = cxx()["ones"](2).as<Tensor>();
  const Tensor repeated = c()["repeat_first"](ones.dl_tensor()).as<Tensor>();
  const Function add_five = cxx()["adder"](5).as<Function>();
  const Value counter = cxx()["counter"](10);
  // Not even someone else's dlclose unmaps the code.
  dlclose(cxx().library().native_handle());
  EXPECT_EQ(repeated.values<float>()[1], 1);
  EXPECT_EQ(add_five(1).as<int>(), 6);
  EXPECT_EQ(cxx()["bump"](counter).as<int>(), 11);
  EXPECT_EQ(cxx()["bump"](counter).as<int>(), 12);
}

TEST_P(Modules, ThrowOnlyErrors) {
  EXPECT_EQ(FAILURE(cxx()["fail"]()), "IndexError: too far");
  EXPECT_EQ(FAILURE(cxx()["apply"](c()["add"], 1)),
            "TypeError: add() takes two integers\n  in C++");
}

struct HostException {
  int code;
};

struct HostError : Error {
  using Error::Error;
};

TEST_P(Modules, HandACallbacksOwnExceptionBackToTheHost) {
  for (const Function& apply : {c()["apply"], cxx()["apply"]}) {
    try {
      apply([](int code) { throw HostException{code}; }, 7);
      ADD_FAILURE();
    } catch (const HostException& exception) {
      EXPECT_EQ(exception.code, 7);
    }
    EXPECT_EQ(apply([](int x) { return x + 1; }, 7).as<int>(), 8);
  }
}

TEST_P(Modules, AddTheirFramesToACallbacksError) {
  const Function raise("raise", [](int) { throw HostError("Mine", "no", "in the callback"); });
  try {
    cxx()["apply"]([&](int x) { return c()["apply"](raise, x); }, 0);
    ADD_FAILURE();
  } catch (const HostError& error) {
    EXPECT_EQ(error.kind(), "Mine");
    EXPECT_EQ(error.message(), "no");
    EXPECT_EQ(error.context(), "in the callback\nin C\nin C++");
  }
}

TEST(Module, WithATableNeedsOneSymbol) {
  const Module module = load("table_module");
  EXPECT_THAT(module.names(), ElementsAre("negate", "subtract"));
  EXPECT_EQ(module["subtract"](5, 3).as<int>(), 2);
  EXPECT_EQ(module["negate"].signature()->str(), "(int32) -> int32");
  EXPECT_FALSE(module.library().find("tenon_export_negate"));
}

TEST(Module, HasNoFunctionsOfTheLibrariesThatItNeeds) {
  const Module module = load("dependent_module");
  EXPECT_TRUE(module.library().find("tenon_module") && module.library().find("tenon_export_greet"));
  EXPECT_THAT(module.names(), ElementsAre("borrowed"));
}

TEST(Module, OfAnOrdinaryLibraryIsEmpty) { EXPECT_TRUE(Module::load("libm.so.6").names().empty()); }

TEST(Module, SaysWhyAFileDoesNotLoad) {
  EXPECT_THAT(FAILURE(load("absent")), HasSubstr("libabsent.so: cannot open shared object file"));
  EXPECT_THAT(FAILURE(Module::load("")), HasSubstr("the path is empty"));
  EXPECT_THAT(FAILURE(Module::load("ffi")), HasSubstr("write ./ffi"));
  EXPECT_THAT(FAILURE(Module::load("./ffi")), HasSubstr("it is not a regular file"));

  std::ifstream source("ffi/tests/libgcc_c_module.so", std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(source), {});
  const std::string path = testing::TempDir() + "/libcut.so";
  for (const size_t size : {100, 5000}) {
    std::ofstream(path, std::ios::binary) << whole.substr(0, size);
    EXPECT_THAT(FAILURE(Module::load(path)), HasSubstr("the file is cut short"));
  }
  std::ofstream(path) << std::string(100, 'x');
  EXPECT_THAT(FAILURE(Module::load(path)), HasSubstr("invalid ELF header"));
}

}  // namespace
}  // namespace tenon::ffi
