// A module in C11, which the tests build with gcc and with clang.
#include "tenon/ffi/c_api.h"

static int add(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self;
  if (n != 2 || args[0].tag != TENON_INT || args[1].tag != TENON_INT) {
    return tenon_fail("TypeError", "add() takes two integers", result);
  }
  *result = tenon_int(args[0].as.int64 + args[1].as.int64);
  return 0;
}

// apply(callback, argument)
static int apply(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self;
  if (n != 2) return tenon_fail("TypeError", "apply() takes two arguments", result);
  return tenon_call(&args[0], &args[1], 1, result) == 0 ? 0 : tenon_fail_within("in C", result);
}

// A new vector, with the first element of a float32 tensor twice.
static int repeat_first(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self;
  const DLTensor* input = n == 1 ? tenon_value_tensor(args) : NULL;
  if (!input) return tenon_fail("TypeError", "repeat_first() takes a tensor", result);
  float* data = malloc(2 * sizeof(float));
  if (!data) return tenon_fail("MemoryError", "out of memory", result);
  data[0] = data[1] = *(const float*)((const char*)input->data + input->byte_offset);
  int64_t shape[] = {2};
  const DLTensor output = {data, input->device, 1, input->dtype, shape, NULL, 0};
  return tenon_tensor_new(&output, data, free, result);
}

TENON_MODULE_OF_CALLS({"add", add}, {"apply", apply}, {"repeat_first", repeat_first});
