// One calling convention across languages and shared libraries, for C11 and C++.
//
// There is nothing to link and no global state: each object carries the code that frees it.
//
// Who owns what
//  - Arguments are borrowed. They live until the call returns; to keep one, tenon_value_copy it.
//  - Results are owned, errors too. The caller gives each one to tenon_value_release.
//  - A pointer inside an object belongs to that object, and lives as long as it does.
//  - A TENON_POINTER is a plain address, which nobody owns through this interface.
//
// Apart from a tensor's elements, objects never change once made, so threads may share them.
// Only a tensor's `flags` and a function's `signature` may be set, by the maker, before it shares
// the object. The signature must live as long as the function.
#ifndef TENON_FFI_C_API_H_
#define TENON_FFI_C_API_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1 || DLPACK_MINOR_VERSION < 1
#error "tenon/ffi needs DLPack 1.1 or a later 1.x"
#endif

#ifdef __cplusplus
extern "C" {
#endif

// What a value holds, and so which member of its payload to read. Tags to come keep these ranges:
// plain values below 16, borrowed forms below 32, and objects from there on.
enum {
  TENON_ANY = -1,  // Only in a signature.

  TENON_NONE = 0,
  TENON_BOOL = 1,           // int64, 0 or 1
  TENON_INT = 2,            // int64
  TENON_UINT = 3,           // uint64
  TENON_FLOAT = 4,          // float64
  TENON_DTYPE = 5,          // dtype
  TENON_DEVICE = 6,         // device
  TENON_POINTER = 7,        // pointer, with detail.pointee
  TENON_CONST_POINTER = 8,  // pointer, with detail.pointee

  // Borrowed forms, for arguments only. They let a caller pass its own memory without allocating.
  TENON_STRING_VIEW = 16,  // chars, with detail.size
  TENON_C_STRING = 17,     // the same, and chars[size] is NUL
  TENON_BYTES_VIEW = 18,   // chars, with detail.size
  TENON_TENSOR_VIEW = 19,  // tensor

  // Reference-counted objects: `object` points to the struct that is named here.
  TENON_FIRST_OBJECT = 32,
  TENON_STRING = 32,    // TenonString, in UTF-8
  TENON_BYTES = 33,     // TenonString
  TENON_TENSOR = 34,    // TenonTensor
  TENON_ARRAY = 35,     // TenonArray
  TENON_MAP = 36,       // TenonMap
  TENON_FUNCTION = 37,  // TenonFunction
  TENON_ERROR = 38,     // TenonError
  TENON_CUSTOM = 39,    // TenonCustom
};

// The first member of every object. Whoever drops the last reference calls `destroy`.
typedef struct TenonObject {
  uint64_t references;  // Changed atomically.
  void (*destroy)(struct TenonObject* object);
} TenonObject;

typedef union TenonPayload {
  int64_t int64;
  uint64_t uint64;
  double float64;
  DLDataType dtype;
  DLDevice device;
  void* pointer;
  const char* chars;
  const DLTensor* tensor;
  TenonObject* object;
} TenonPayload;

// 16 bytes. All zeros is none.
typedef struct TenonValue {
  int32_t tag;
  union {
    uint32_t size;       // Of a borrowed string or bytes.
    DLDataType pointee;  // Of a pointer; all zeros for void.
  } detail;
  TenonPayload as;
} TenonValue;

// Every function. The caller sets *result to none. The callee returns 0 with its result there, or
// another number with a TENON_ERROR there. It never throws.
typedef int (*TenonPackedCall)(void* self, const TenonValue* args, int32_t n, TenonValue* result);

// The declared type of a parameter or a result.
typedef struct TenonType {
  int32_t tag;       // TENON_STRING, TENON_BYTES and TENON_TENSOR_VIEW take either form.
  DLDataType dtype;  // The width of a number, which is needed; or what a pointer points to.
  int32_t optional;  // Whether none is taken as well.
  const char* name;  // A custom object's type_name; otherwise NULL.
} TenonType;

typedef struct TenonSignature {
  TenonType result;
  const TenonType* parameters;
  int32_t count;
} TenonSignature;

typedef struct TenonString {
  TenonObject object;
  const char* data;  // data[size] is NUL.
  size_t size;
} TenonString;

// Types narrower than a byte are stored one to a byte.
typedef struct TenonTensor {
  TenonObject object;
  DLTensor tensor;  // Always has strides.
  uint64_t flags;   // DLPACK_FLAG_BITMASK_READ_ONLY, or 0.
} TenonTensor;

enum { TENON_MAX_DEPTH = 256 };  // Of containers in containers, since releasing them recurses.

typedef struct TenonArray {
  TenonObject object;
  const TenonValue* items;  // Never borrowed forms.
  size_t size;
  size_t depth;  // 1 if no item is a container.
} TenonArray;

typedef struct TenonMap {
  TenonArray pairs;  // Key, value, key, value: in the order given.
  // The keys, sorted for tenon_map_find: integers by value, then strings, then bytes. Those two go
  // by length, and then as for memcmp.
  const TenonValue* const* by_key;
} TenonMap;

typedef struct TenonFunction {
  TenonObject object;
  TenonPackedCall call;
  void* self;                       // The first argument of `call`.
  const char* name;                 // Never NULL.
  const TenonSignature* signature;  // What `call` checks, or NULL if it declares nothing.
} TenonFunction;

// An object of a user's own type.
typedef struct TenonCustom {
  TenonObject object;
  const char* type_name;  // Compared as text, so that libraries agree without a registry.
  void* data;
} TenonCustom;

typedef struct TenonError {
  TenonObject object;
  const char* kind;  // Such as "TypeError" or "ValueError".
  const char* message;
  const char* context;  // What was being done: a line each, innermost first. May be empty.
  TenonCustom* cause;   // The exception in the language that raised it, or NULL.
} TenonError;

// Values that own nothing. The last four borrow what they point to.
static inline TenonValue tenon_none(void);
static inline TenonValue tenon_bool(int value);
static inline TenonValue tenon_int(int64_t value);
static inline TenonValue tenon_uint(uint64_t value);
static inline TenonValue tenon_float(double value);
static inline TenonValue tenon_pointer(void* address);
static inline TenonValue tenon_c_string(const char* text);  // Shorter than 4 GiB.
static inline TenonValue tenon_tensor_view(const DLTensor* tensor);
static inline TenonValue tenon_object(int32_t tag, TenonObject* object);

// Readers for either form. They return borrowed pointers, or NULL if the value is something else.
static inline const DLTensor* tenon_value_tensor(const TenonValue* value);
static inline const char* tenon_value_string(const TenonValue* value, size_t* size);
static inline const char* tenon_value_bytes(const TenonValue* value, size_t* size);
static inline const TenonError* tenon_value_error(const TenonValue* value);
static inline void* tenon_value_custom(const TenonValue* value, const char* type_name);
static inline const TenonValue* tenon_map_find(const TenonMap* map, const TenonValue* key);

// The number of elements, or -1 if a size is negative or the bytes would overflow 63 bits.
static inline int64_t tenon_tensor_size(const DLTensor* tensor);

static inline void tenon_object_retain(TenonObject* object);
static inline void tenon_object_release(TenonObject* object);

// Drops an owned value and leaves none in its place.
static inline void tenon_value_release(TenonValue* value);

// All that follow return as a TenonPackedCall does: 0 with an owned value in *result, or -1 with an
// owned error there. So a callee can end with `return tenon_string_new(..., result)`. They
// overwrite *result without releasing it, and copy the text that they are given.

// Always returns -1.
static inline int tenon_fail(const char* kind, const char* message, TenonValue* result);

// Replaces the owned error in *result by one with a further line of context. Always returns -1.
static inline int tenon_fail_within(const char* context, TenonValue* result);

// Shares an object, or copies a borrowed string or bytes. A borrowed tensor is an error.
static inline int tenon_value_copy(const TenonValue* value, TenonValue* result);

static inline int tenon_string_new(const char* data, size_t size, TenonValue* result);
static inline int tenon_bytes_new(const void* data, size_t size, TenonValue* result);

// These two keep a tenon_value_copy of each item. `pairs` has 2 * count of them: key, value, ...
// Keys are distinct integers, strings or bytes.
static inline int tenon_array_new(const TenonValue* items, size_t count, TenonValue* result);
static inline int tenon_map_new(const TenonValue* pairs, size_t count, TenonValue* result);

// These three take over `owner`, `self` or `data`, and pass it to `release` exactly once: when the
// object dies, or at once if they fail. `release` may be NULL. A tensor's shape and strides are
// copied, and its elements are not.
static inline int tenon_tensor_new(const DLTensor* tensor, void* owner, void (*release)(void*),
                                   TenonValue* result);
static inline int tenon_function_new(const char* name, TenonPackedCall call, void* self,
                                     void (*release)(void*), TenonValue* result);
static inline int tenon_custom_new(const char* type_name, void* data, void (*release)(void*),
                                   TenonValue* result);

// Calls a value, which should be a function.
static inline int tenon_call(const TenonValue* function, const TenonValue* args, int32_t n,
                             TenonValue* result);

// A module exports one symbol, tenon_module: a TenonExport that makes a map from names to
// functions. In C, TENON_MODULE_OF_CALLS({"add", my_add}, {"negate", my_negate}) defines it.
//
// A library may instead export each function NAME as the symbol tenon_export_NAME, a TenonExport
// that makes that function. In C, TENON_EXPORT_CALL(add, my_add) defines one.
typedef int (*TenonExport)(TenonValue* result);

typedef struct TenonNamedCall {
  const char* name;
  TenonPackedCall call;  // Its `self` is NULL.
} TenonNamedCall;

// Makes a module's map, and returns as a TenonPackedCall does.
static inline int tenon_module_new(const TenonNamedCall* calls, size_t count, TenonValue* result);

#ifdef __cplusplus
#define TENON_VISIBLE extern "C" __attribute__((visibility("default")))
#else
#define TENON_VISIBLE __attribute__((visibility("default")))
#endif

#define TENON_MODULE_OF_CALLS(...)                                                          \
  TENON_VISIBLE int tenon_module(TenonValue* result) {                                      \
    const TenonNamedCall tenon_calls[] = {__VA_ARGS__};                                     \
    return tenon_module_new(tenon_calls, sizeof tenon_calls / sizeof *tenon_calls, result); \
  }                                                                                         \
  TENON_VISIBLE int tenon_module(TenonValue* result)

#define TENON_EXPORT_CALL(name, call)                           \
  TENON_VISIBLE int tenon_export_##name(TenonValue* result) {   \
    return tenon_function_new(#name, call, NULL, NULL, result); \
  }                                                             \
  TENON_VISIBLE int tenon_export_##name(TenonValue* result)

#ifdef __cplusplus
}  // extern "C"
#endif

#include "tenon/ffi/detail/c_api_inline.h"

#endif  // TENON_FFI_C_API_H_
