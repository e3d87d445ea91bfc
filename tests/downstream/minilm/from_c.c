// Prints the first number of MiniLM's output for a short sentence, through packed functions.
#include <stdio.h>
#include <stdlib.h>

#include "tenon/ffi/c_api.h"

int tenon_export_load(TenonValue* function);
int tenon_export_session(TenonValue* function);
int tenon_export_run(TenonValue* function);

static void check(int status, const TenonValue* result) {
  if (status == 0) return;
  fprintf(stderr, "error: %s\n", tenon_value_error(result)->message);
  exit(1);
}

static TenonValue call(TenonExport make, TenonValue first, TenonValue second) {
  TenonValue function = tenon_none(), result = tenon_none();
  check(make(&function), &function);
  check(tenon_call(&function, (TenonValue[]){first, second}, 2, &result), &result);
  tenon_value_release(&function);
  return result;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const char* names[] = {"input_ids", "attention_mask", "token_type_ids"};
  int64_t rows[][3] = {{101, 7592, 102}, {1, 1, 1}, {0, 0, 0}}, shape[] = {1, 3};
  TenonValue pairs[6], inputs;
  for (int i = 0; i < 3; ++i) {
    const DLTensor row = {rows[i], {kDLCPU, 0}, 2, {kDLInt, 64, 1}, shape, NULL, 0};
    pairs[2 * i] = tenon_c_string(names[i]);
    check(tenon_tensor_new(&row, NULL, NULL, &pairs[2 * i + 1]), &pairs[2 * i + 1]);
  }
  check(tenon_map_new(pairs, 3, &inputs), &inputs);

  TenonValue model = call(tenon_export_load, tenon_c_string(argv[1]), tenon_none());
  TenonValue session = call(tenon_export_session, model, tenon_none());
  TenonValue outputs = call(tenon_export_run, session, inputs);
  const TenonValue name = tenon_c_string("last_hidden_state");
  const DLTensor* hidden = tenon_value_tensor(tenon_map_find((TenonMap*)outputs.as.object, &name));
  printf("%f\n", *(float*)((char*)hidden->data + hidden->byte_offset));

  TenonValue owned[] = {outputs, session, model, inputs, pairs[1], pairs[3], pairs[5]};
  for (size_t i = 0; i < sizeof owned / sizeof *owned; ++i) tenon_value_release(&owned[i]);
}
