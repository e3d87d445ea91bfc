// A module without a table, which is linked to one that has a table and one that has none.
#include "tenon/ffi/c_api.h"

int tenon_module(TenonValue* result);
int tenon_export_greet(TenonValue* result);

static int borrowed(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self;
  (void)args;
  return n == 0 ? tenon_module(result) : tenon_export_greet(result);
}

TENON_EXPORT_CALL(borrowed, borrowed);
