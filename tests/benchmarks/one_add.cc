// A model of one Add from C++, on Tenon and on ONNX Runtime.

#include "tenon/ffi/export.h"
#include "tenon/ffi/library.h"
#include "tenon/tenon.h"

namespace {

using tenon::ffi::Function;

constexpr int64_t kLength = 4;

// ONNX Runtime's wheel has its library and no header. Its C interface is a table of functions that
// only grows, and these are their places in it.
class Peer {
 public:
  Peer(const std::string& library, const std::string& model) {
    using GetApi = void* const*(uint32_t);
    GetApi* const* base =
        tenon::ffi::Library::open(library).find<GetApi* const*()>("OrtGetApiBase")();
    table_ = base[0](1);
    void *environment, *options, *memory;
    call(kCreateEnv, 3, "peer", &environment);
    call(kCreateSessionOptions, &options);
    call(kSetIntraOpNumThreads, options, 1);
    call(kCreateSession, environment, model.c_str(), options, &session_);
    call(kCreateCpuMemoryInfo, 1, 0, &memory);
    call(kCreateTensorWithData, memory, &data_[0], sizeof data_, &kLength, size_t{1}, 1, &input_);
  }

  // Returns the first element of the result.
  float run() const {
    const char *const inputs[] = {"a", "b"}, *const outputs[] = {"c"};
    void *const values[] = {input_, input_}, *result = nullptr;
    float* elements;
    call(kRun, session_, nullptr, &inputs[0], &values[0], size_t{2}, &outputs[0], size_t{1},
         &result);
    call(kGetTensorMutableData, result, &elements);
    const float first = *elements;
    reinterpret_cast<void (*)(void*)>(table_[kReleaseValue])(result);
    return first;
  }

 private:
  enum Place {
    kCreateEnv = 3,
    kCreateSession = 7,
    kRun = 9,
    kCreateSessionOptions = 10,
    kSetIntraOpNumThreads = 24,
    kCreateTensorWithData = 49,
    kGetTensorMutableData = 51,
    kCreateCpuMemoryInfo = 69,
    kReleaseValue = 96,
  };

  template <class... Arguments>
  void call(Place place, Arguments... arguments) const {
    if (reinterpret_cast<void* (*)(Arguments...)>(table_[place])(arguments...)) {
      throw std::runtime_error("ONNX Runtime's function " + std::to_string(place) + " failed");
    }
  }

  void* const* table_;
  void *session_, *input_;
  float data_[kLength] = {1, 2, 3, 4};
};

// Each of these returns a function that runs the model `count` times, and sums a result's elements.

Function on_peer(const std::string& library, const std::string& model) {
  return {"on_peer", [peer = std::make_shared<Peer>(library, model)](int count) {
            double total = 0;
            for (int i = 0; i < count; ++i) total += peer->run();
            return total;
          }};
}

Function on_tenon(const std::string& model) {
  const auto session =
      std::make_shared<tenon::Session>(tenon::load(model, {.backend = "cpu"}).session());
  return {"on_tenon", [session](int count) {
            const tenon::Tensor input({1.f, 2.f, 3.f, 4.f}, {kLength});
            const tenon::Value inputs[] = {input, input};
            double total = 0;
            for (int i = 0; i < count; ++i) {
              tenon::Value outputs[1];
              session->run(inputs, outputs);
              total += *static_cast<float*>(outputs[0].as<tenon::ffi::TensorView>().data());
            }
            return total;
          }};
}

}  // namespace

TENON_EXPORT(on_peer, on_peer);
TENON_EXPORT(on_tenon, on_tenon);
