/* The contract between Tenon (the host) and a backend (a plugin), in C11.
 *
 * A plugin is a shared library that exports `tenon_plugin` and links nothing of the host. The host
 * opens one of its devices, offers it graphs, and has it compile the nodes that it claimed.
 *
 * Growth. Every struct that starts with `struct_size` only ever grows at its end, and arrays of
 * such structs are arrays of pointers. Whoever allocates one sets its size. The other side accepts
 * any size that covers the fields it needs, and neither reads nor writes past it (TENON_HAS).
 * No such struct ends in padding, where a later field would seem to be present already.
 *
 * Errors. A function that returns int gives 0 on success. On failure it gives another value and
 * stores an error (see tenon/ffi/c_api.h) in its last argument, which the caller then owns. That
 * argument holds none on entry, and after a success. No exception crosses this interface.
 *
 * Ownership. Arguments are borrowed for the call. The TenonPlugin, all that it points to, and the
 * strings that a plugin hands out are static, or live as long as the context that they came from.
 * A plugin is never unloaded, and is not called once the process has begun to exit.
 *
 * Threads. `claim` and `compile` are called by one thread at a time for a context. All else may be
 * called from many threads at once, a compiled region too, but each queue by one thread at a time.
 */
#ifndef TENON_PLUGINS_ABI_H_
#define TENON_PLUGINS_ABI_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "tenon/ffi/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Host and plugin must agree on the major version. A minor version appends fields. */
#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 1

/* Of vocabulary.h. Host and plugin need not agree: a backend declines an `op` that it does not
 * know, and the host then decomposes it. */
#define TENON_VOCABULARY_VERSION 3

/* Whether the struct at `pointer`, of type `Type`, is long enough to hold `field`. */
#define TENON_HAS(Type, pointer, field) \
  ((pointer)->struct_size >= offsetof(Type, field) + sizeof((pointer)->field))

/* ---- Graphs ---- */

/* A size or another integer: `value` if `symbol` is negative, else `TenonLaunch.symbols[symbol]`.
 * Equal symbols of one graph are always equal. Different ones may turn out to be equal, or 1. Each
 * graph numbers its own, so those of `compile` are not those of `claim`. */
typedef struct TenonDim {
  int64_t value;
  int64_t symbol;
} TenonDim;

typedef struct TenonTensorInfo {
  size_t struct_size;
  DLDataType dtype; /* Types narrower than a byte are stored one element to a byte. */
  int32_t rank;
  const TenonDim* shape;
  const void* constant; /* Dense elements in host memory, possibly unaligned; or NULL. */
  /* Since 1.1. Not zero if `constant` lies in a read-only mapping of a file. A backend that packs
   * it may give its pages back as it goes (MADV_DONTNEED), since they can be read again. */
  int64_t is_mapped;
} TenonTensorInfo;

enum {
  TENON_ATTRIBUTE_INTEGER = 0,
  TENON_ATTRIBUTE_INTEGERS = 1,
  TENON_ATTRIBUTE_REAL = 2,
  TENON_ATTRIBUTE_REALS = 3,
  TENON_ATTRIBUTE_TEXT = 4
};

typedef struct TenonAttribute {
  size_t struct_size;
  const char* name;
  int32_t kind;
  int32_t count; /* Of `integers` or `reals`. */
  const TenonDim* integers;
  const double* reals;
  const char* text;
} TenonAttribute;

/* What a node does to an operand. The host has saved what it needs to undo a write. */
enum { TENON_READ = 0, TENON_WRITE = 1, TENON_ACCUMULATE = 2 };

typedef struct TenonNode {
  size_t struct_size;
  const char* op;    /* From the vocabulary, or the name of a TenonOperation. */
  const char* label; /* The user's name for the node: arbitrary text. */
  int32_t operand_count;
  int32_t result_count;
  int32_t attribute_count;
  int32_t available;       /* 0 if another backend has the node, which is then only context. */
  const int32_t* operands; /* Indices into `TenonGraph.values`, as are `results`. */
  const int32_t* effects;  /* One for each operand. */
  const int32_t* results;
  const TenonAttribute* const* attributes;
} TenonNode;

/* Nodes in an order in which they can run. `inputs` are the values, constants included, that no
 * node here makes, and `outputs` those made here that something outside uses. */
typedef struct TenonGraph {
  size_t struct_size;
  int32_t value_count;
  int32_t node_count;
  int32_t input_count;
  int32_t output_count;
  const TenonTensorInfo* const* values;
  const TenonNode* const* nodes;
  const int32_t* inputs;
  const int32_t* outputs;
  /* Since 1.1. For each symbol, the value that the user expects it to have, or -1. It is a hint for
   * choosing kernels and layouts: a region must still run at any size. NULL if there are none. */
  const int64_t* likely_symbols;
  int64_t symbol_count;
} TenonGraph;

/* A backend's answer for one node. The host presets `group` to -1 and the rest to zero. */
typedef struct TenonClaim {
  size_t struct_size;
  /* Not negative to claim the node. Nodes with the same group become one region, though the host
   * cuts a group where something outside it must run between two of its nodes. */
  int32_t group;
  /* Bit i allows operand i any strides, zero and negative too, when it is an input of the region.
   * The host then turns a transpose, slice or broadcast that is alone in its group into a view.
   * Operands from 32 on are dense. The first of `copy` and `store` may always have strides. */
  uint32_t strided_operands;
  const char* reason; /* Why the node was declined, for `tenon explain`; or NULL. */
} TenonClaim;

/* ---- What the host lends, since 1.1 ---- */

/* The tasks of a loop that fall to one thread. */
typedef struct TenonShare TenonShare;
struct TenonShare {
  size_t struct_size;
  int64_t worker; /* Below `TenonThreads.count`, and no other thread's in this loop. */
  /* Gives the next tasks, from `first` up to `end`. Returns 0 when there are no more. */
  int (*take)(TenonShare* share, int64_t* first, int64_t* end);
};

/* A model's threads, which all of its backends share. Threads of a backend's own would compete with
 * these for the cores. */
typedef struct TenonThreads TenonThreads;
struct TenonThreads {
  size_t struct_size;
  int64_t count; /* The most that take part in a loop, the caller included. It never changes. */
  /* Calls `body` on this thread and on each other that joins in time, and returns when all have
   * returned. Each takes tasks until none is left, so a task must not wait for another.
   * `nanoseconds` is a rough cost of one task. Many threads may call this at once. */
  void (*run)(const TenonThreads* threads, int64_t tasks, int64_t nanoseconds,
              void (*body)(void* self, TenonShare* share), void* self);
};

/* Names an entry of the cache, together with the plugin's name, version, file and device. */
typedef struct TenonCacheKey {
  size_t struct_size;
  const void* data; /* All else that the entry depends on, such as options or a kernel's source. */
  uint64_t bytes;
  /* NULL, or the graph that `compile` is being called with: its nodes, its shapes and the elements
   * of its constants are then part of the key. */
  const TenonGraph* graph;
} TenonCacheKey;

/* Bytes that are kept on disk between processes, such as packed weights or compiled kernels. Both
 * functions give a read-only mapping, aligned to a page, that lasts as long as the context and that
 * processes share. They give NULL for an entry that is absent or damaged, or cannot be written. */
typedef struct TenonCache TenonCache;
struct TenonCache {
  size_t struct_size;
  const void* (*find)(const TenonCache* cache, const TenonCacheKey* key, uint64_t* bytes);
  const void* (*store)(const TenonCache* cache, const TenonCacheKey* key, const void* data,
                       uint64_t bytes);
};

/* It, and what it points to, lives as long as the context. */
typedef struct TenonServices {
  size_t struct_size;
  const TenonThreads* threads;
  const TenonCache* cache; /* NULL unless the user has asked for one. */
} TenonServices;

/* ---- Running a region ---- */

/* A place in a device's memory. For host memory `data` is an address. */
typedef struct TenonPlace {
  void* data;
  uint64_t offset;
} TenonPlace;

/* A region's function gets a pointer to a TenonLaunch, then its graph's inputs, then its outputs,
 * each a borrowed DLTensor* with strides, whose elements begin at `byte_offset` and are aligned to
 * their own size. Outputs are dense and overlap nothing. It returns none. */
typedef struct TenonLaunch TenonLaunch;
struct TenonLaunch {
  size_t struct_size;
  const int64_t* symbols;
  void* queue; /* From `create_queue`, or NULL. */
  /* Scratch memory on the device, aligned to 64 bytes, for this call. Ask at most once. */
  int (*workspace)(const TenonLaunch* launch, uint64_t bytes, TenonPlace* place, TenonValue* error);
  /* An output whose size depends on data arrives with -1 in its shape. This gives it memory, and
   * fills in its DLTensor. */
  int (*allocate_output)(const TenonLaunch* launch, int32_t output, const int64_t* shape,
                         TenonValue* error);

  /* Since 1.1, so test with TENON_HAS. A step is a piece of work as the backend has planned it,
   * such as a product with its bias. A region need call neither of these, and calls them from one
   * thread at a time, before it returns. */

  /* Fails if the run must stop; the region then returns that error. Call it between steps, on the
   * thread that called the region. It takes a few nanoseconds. NULL if nothing can stop the run. */
  int (*poll)(const TenonLaunch* launch, TenonValue* error);
  /* NULL unless the host is profiling. Call it after each step, in order. `kind` is any short name,
   * and `nodes` are the positions in the compiled graph of those that the step covers, if any. A
   * region that reports nothing counts as one step. */
  void (*report_step)(const TenonLaunch* launch, const char* kind, const int32_t* nodes,
                      int32_t node_count, double seconds);
  /* Since 1.1. Those of TenonServices; or NULL, and the region then works alone. */
  const TenonThreads* threads;
};

/* What `compile` fills in. */
typedef struct TenonRegion {
  size_t struct_size;
  TenonValue function; /* Owned by the host, which releases it before it closes the context. */
  /* A flag for each input, preset to 0. Set it for a constant that the backend has copied or
   * packed: the host may then drop the original, and passes NULL for its data. */
  uint8_t* absorbed;
} TenonRegion;

/* ---- Custom operations ---- */

enum {
  TENON_DIM_ADD = 0,
  TENON_DIM_SUBTRACT = 1,
  TENON_DIM_MULTIPLY = 2,
  TENON_DIM_FLOOR_DIVIDE = 3,
  TENON_DIM_MIN = 4,
  TENON_DIM_MAX = 5,
  /* Ignores its operands: a size that only the kernel knows. Each use of it in a result is a size
   * of its own, so do not compare it. */
  TENON_DIM_UNKNOWN = 6
};

/* The host's side of a shape rule. `graph` has one node, without results. */
typedef struct TenonInference TenonInference;
struct TenonInference {
  size_t struct_size;
  const TenonGraph* graph;
  TenonDim (*combine)(TenonInference* self, int32_t how, TenonDim left, TenonDim right);
  /* Has the host prove the equality, or else check it before each run. */
  void (*require_equal)(TenonInference* self, TenonDim left, TenonDim right);
  void (*add_result)(TenonInference* self, DLDataType dtype, int32_t rank, const TenonDim* shape);
};

/* An operation that the plugin adds. It runs like any other: the plugin claims and compiles it. */
typedef struct TenonOperation {
  size_t struct_size;
  const char* name; /* "domain.Name", as in an ONNX file: "com.example.Swish". */
  int32_t operand_count;
  const int32_t* effects; /* One for each operand, or NULL if all are read. */
  const void* self;
  int (*infer)(const void* self, TenonInference* inference, TenonValue* error);
} TenonOperation;

/* ---- The plugin ---- */

typedef struct TenonDevice {
  size_t struct_size;
  const char* name;
  DLDevice memory; /* kDLCPU for host memory; anything else needs the memory functions. */
  /* Backends are asked in falling order of score: `reference` has 1 and `cpu` 100. One with 0 is
   * used only when it is named. */
  int32_t score;
  int32_t reserved; /* 0 */
  /* Since 1.1. Not zero if the `data` of a DLPack tensor on this device is a buffer as `allocate`
   * gives them, and if work on a queue waits for earlier work on the device's default stream. The
   * user's inputs and outputs may then stay on the device. */
  int64_t shares_tensors;
} TenonDevice;

/* Every backend is given "threads" and "precision". It ignores the names that it does not know. */
typedef struct TenonOption {
  const char* name;
  const char* value;
} TenonOption;

/* Since 1.1. The `value` of the option of this name is no text, but points to TenonServices. */
#define TENON_SERVICES_OPTION "tenon.services"

enum { TENON_HOST_TO_DEVICE = 0, TENON_DEVICE_TO_HOST = 1, TENON_DEVICE_TO_DEVICE = 2 };

/* `rows` runs of `bytes` each, which lie a pitch apart. Source and target do not overlap. */
typedef struct TenonCopy {
  size_t struct_size;
  int32_t direction;
  TenonPlace target;
  TenonPlace source;
  uint64_t bytes;
  uint64_t rows;
  uint64_t target_pitch;
  uint64_t source_pitch;
} TenonCopy;

typedef struct TenonPlugin {
  size_t struct_size;
  uint32_t abi_major; /* These first three fields stay put in every major version. */
  uint32_t abi_minor;
  uint32_t vocabulary_version;
  const char* name;
  const char* version;
  int32_t operation_count;
  const TenonOperation* const* operations;

  /* Lists the devices. A plugin that has none fails, and says why. */
  int (*devices)(const TenonDevice* const** devices, int32_t* count, TenonValue* error);
  /* A context serves one model. `open` and `close` may be NULL. */
  int (*open)(int32_t device, const TenonOption* options, int32_t count, void** context,
              TenonValue* error);
  void (*close)(void* context);
  /* Fills in a claim for each available node that the backend can run. */
  int (*claim)(void* context, const TenonGraph* graph, TenonClaim* const* claims,
               TenonValue* error);
  /* Compiles nodes of one group, for every value of their symbols. */
  int (*compile)(void* context, const TenonGraph* graph, TenonRegion* region, TenonValue* error);

  /* Memory; NULL for a device in host memory. The host releases a buffer only after it has waited
   * for the work that uses it. `copy` is ordered with the queue's other work: it has read a host
   * source when it returns, and has written a host target when `wait` returns. */
  int (*allocate)(void* context, uint64_t bytes, void** data, TenonValue* error);
  void (*release)(void* context, void* data);
  int (*copy)(void* context, void* queue, const TenonCopy* copy, TenonValue* error);

  /* Queues, each used by one thread at a time; NULL for a backend whose calls finish before they
   * return. Work on a queue runs in order, and may not keep a pointer to a DLTensor or a
   * TenonLaunch. `wait` reports the first failure since the last wait, and leaves the queue usable.
   */
  int (*create_queue)(void* context, void** queue, TenonValue* error);
  void (*destroy_queue)(void* context, void* queue);
  int (*wait)(void* context, void* queue, TenonValue* error);
} TenonPlugin;

enum { TENON_LOG_DEBUG = 0, TENON_LOG_WARNING = 1 };

/* Lives as long as the process. */
typedef struct TenonHost {
  size_t struct_size;
  uint32_t abi_major; /* As in TenonPlugin, the first three fields stay put. */
  uint32_t abi_minor;
  uint32_t vocabulary_version;
  void (*log)(int32_t level, const char* message);
  /* Since 1.1. Not zero if this call of tenon_plugin is for a model that names no backend, which
   * can use only devices with a score. A plugin that can tell that it has none, without starting a
   * costly driver, may then return NULL. */
  int32_t wants_only_scored_devices;
} TenonHost;

/* The one exported symbol. It may be called more than once, and must run on any CPU of its kind. */
__attribute__((visibility("default"))) const TenonPlugin* tenon_plugin(const TenonHost* host);

#ifdef __cplusplus
}
#endif

#endif /* TENON_PLUGINS_ABI_H_ */
