// Built against the frozen headers in v1/. $SHAPE makes it pose as a plugin of another release.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tenon/plugins/abi.h"

// Wrong on purpose, so that a test can tell that it ran: every element is 42.
static int fill(void* self, const TenonValue* args, int32_t n, TenonValue* result) {
  (void)self, (void)result;
  const DLTensor* y = tenon_value_tensor(&args[n - 1]);
  for (int64_t i = 0; i < tenon_tensor_size(y); ++i)
    ((float*)((char*)y->data + y->byte_offset))[i] = 42;
  return 0;
}

static int devices(const TenonDevice* const** list, int32_t* count, TenonValue* error) {
  static const TenonDevice device = {sizeof device, "host", {kDLCPU, 0}, 0, 0}, *const all =
                                                                                    &device;
  (void)error;
  return *list = &all, *count = 1, 0;
}

static int claim(void* context, const TenonGraph* graph, TenonClaim* const* claims,
                 TenonValue* error) {
  (void)context, (void)error;
  for (int32_t i = 0; i < graph->node_count; ++i) {
    if (graph->nodes[i]->available && !strcmp(graph->nodes[i]->op, "sin")) claims[i]->group = i;
  }
  return 0;
}

static int compile(void* context, const TenonGraph* graph, TenonRegion* region, TenonValue* error) {
  (void)context, (void)graph, (void)error;
  return tenon_function_new("fill", fill, NULL, NULL, &region->function);
}

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  const char* shape = getenv("SHAPE") ? getenv("SHAPE") : "";
  TenonPlugin plugin = {sizeof plugin,     1, 0, 1, "old", "1", .devices = devices, .claim = claim,
                        .compile = compile};
  if (!TENON_HAS(TenonHost, host, log)) return NULL;
  if (!strcmp(shape, "shorter")) plugin.struct_size = offsetof(TenonPlugin, allocate);
  if (!strcmp(shape, "longer")) plugin.struct_size += 256, plugin.abi_minor = 9;
  if (!strcmp(shape, "major")) plugin.abi_major = 2;

  // It ends where a page ends, and the next cannot be read.
  char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 0xff, 4096);
  mprotect(pages + 4096, 4096, PROT_NONE);
  return memcpy(pages + 4096 - plugin.struct_size, &plugin,
                plugin.struct_size < sizeof plugin ? plugin.struct_size : sizeof plugin);
}
