// A C11 program that calls, and is called by, each build of cxx_module.cc that it is given.
#include <dlfcn.h>
#include <stdio.h>

#include "tenon/ffi/c_api.h"

#define CHECK(condition)                                            \
  if (!(condition)) {                                               \
    fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
    exit(1);                                                        \
  }

static int call(void* module, const char* symbol, const TenonValue* args, int32_t n,
                TenonValue* result) {
  TenonExport make;
  *(void**)&make = dlsym(module, symbol);
  TenonValue function;
  CHECK(make && make(&function) == 0);
  const int status = tenon_call(&function, args, n, result);
  tenon_value_release(&function);
  return status;
}

// Multiplies by *self, or fails for a negative argument.
static int scale(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  CHECK(n == 1);
  if (args[0].as.int64 < 0) {
    tenon_fail("SignError", "it is negative", result);
    return tenon_fail_within("in scale", result);
  }
  *result = tenon_int(args[0].as.int64 * *(int*)self);
  return 0;
}

static void count_release(void* self) { *(int*)self = 0; }

static void check_strings_and_tensors(void* module) {
  TenonValue result, argument = tenon_c_string("C");
  size_t size;
  CHECK(call(module, "tenon_export_greet", &argument, 1, &result) == 0);
  CHECK(strcmp(tenon_value_string(&result, &size), "hello, C") == 0 && size == 8);
  tenon_value_release(&result);

  argument = tenon_int(3);
  CHECK(call(module, "tenon_export_ones", &argument, 1, &result) == 0);
  const DLTensor* tensor = tenon_value_tensor(&result);
  CHECK(tenon_tensor_size(tensor) == 3 && ((float*)tensor->data)[2] == 1);

  TenonValue shape;
  argument = tenon_tensor_view(tensor);
  CHECK(call(module, "tenon_export_shape", &argument, 1, &shape) == 0 && shape.tag == TENON_ARRAY);
  CHECK(((TenonArray*)shape.as.object)->items[0].as.int64 == 3);
  tenon_value_release(&shape);

  // A container cannot keep a borrowed tensor, and lets go of what it took before it.
  const TenonValue items[] = {result, argument};
  CHECK(tenon_array_new(items, 2, &shape) != 0 && result.as.object->references == 1);
  tenon_value_release(&shape);
  tenon_value_release(&result);
}

static void check_callbacks_and_errors(void* module) {
  int factor = 6;
  TenonValue result, args[2] = {tenon_none(), tenon_int(7)};
  CHECK(tenon_function_new("scale", scale, &factor, count_release, &args[0]) == 0);
  CHECK(call(module, "tenon_export_apply", args, 2, &result) == 0 && result.as.int64 == 42);

  args[1] = tenon_int(-1);
  CHECK(call(module, "tenon_export_apply", args, 2, &result) != 0);
  const TenonError* error = tenon_value_error(&result);
  CHECK(strcmp(error->kind, "SignError") == 0 && strcmp(error->message, "it is negative") == 0);
  CHECK(strcmp(error->context, "in scale\nin C++") == 0);
  tenon_value_release(&result);

  CHECK(factor == 6);
  tenon_value_release(&args[0]);
  CHECK(factor == 0);

  CHECK(call(module, "tenon_export_fail", NULL, 0, &result) != 0);
  CHECK(strcmp(tenon_value_error(&result)->message, "too far") == 0);
  tenon_value_release(&result);
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  for (int i = 1; i < argc; ++i) {
    void* module = dlopen(argv[i], RTLD_NOW);
    if (!module) fputs(dlerror(), stderr);
    CHECK(module);
    check_strings_and_tensors(module);
    check_callbacks_and_errors(module);
  }
  return 0;
}
