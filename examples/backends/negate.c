// A backend in plain C, with one operation.
//
//   cc -std=c11 -shared -fPIC -I PREFIX/include negate.c -o libnegate.so
#include <string.h>

#include "tenon/plugins/abi.h"

// A region's function gets the launch, then its inputs, then its outputs.
static int negate(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self;
  if (n != 3) return tenon_fail("TypeError", "negate takes one input and one output", result);
  const DLTensor *x = tenon_value_tensor(&args[1]), *y = tenon_value_tensor(&args[2]);
  const float* from = (const float*)((const char*)x->data + x->byte_offset);
  float* to = (float*)((char*)y->data + y->byte_offset);
  for (int64_t i = 0, count = tenon_tensor_size(x); i < count; ++i) to[i] = -from[i];
  return 0;
}

static int devices(const TenonDevice* const** list, int32_t* count, TenonValue* error) {
  (void)error;
  static const TenonDevice host = {
      .struct_size = sizeof host, .name = "host", .memory = {kDLCPU, 0}};
  static const TenonDevice* const all[] = {&host};
  *list = all;
  *count = 1;
  return 0;
}

static int claim(void* context, const TenonGraph* graph, TenonClaim* const* claims,
                 TenonValue* error) {
  (void)context, (void)error;
  for (int32_t i = 0; i < graph->node_count; ++i) {
    const TenonNode* node = graph->nodes[i];
    if (!node->available || strcmp(node->op, "neg") != 0) continue;
    const DLDataType dtype = graph->values[node->operands[0]]->dtype;
    if (dtype.code == kDLFloat && dtype.bits == 32) claims[i]->group = i;  // A region of its own.
  }
  return 0;
}

static int compile(void* context, const TenonGraph* graph, TenonRegion* region, TenonValue* error) {
  (void)context, (void)graph;
  if (tenon_function_new("negate", negate, NULL, NULL, error) != 0) return -1;
  region->function = *error;
  *error = tenon_none();
  return 0;
}

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  (void)host;
  static const TenonPlugin plugin = {
      .struct_size = sizeof(TenonPlugin),
      .abi_major = TENON_ABI_MAJOR,
      .abi_minor = TENON_ABI_MINOR,
      .vocabulary_version = TENON_VOCABULARY_VERSION,
      .name = "negate",
      .version = "1.0.0",
      .devices = devices,
      .claim = claim,
      .compile = compile,
  };
  return &plugin;
}
