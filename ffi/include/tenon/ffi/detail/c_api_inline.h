// The bodies of the functions that tenon/ffi/c_api.h declares and documents.
#ifndef TENON_FFI_DETAIL_C_API_INLINE_H_
#define TENON_FFI_DETAIL_C_API_INLINE_H_

#include <stdlib.h>
#include <string.h>

#include "tenon/ffi/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Plain values

static inline TenonValue tenon_detail_value(int32_t tag, uint32_t size, uint64_t bits) {
  TenonValue value;
  value.tag = tag;
  value.detail.size = size;
  value.as.uint64 = bits;
  return value;
}

static inline TenonValue tenon_none(void) { return tenon_detail_value(TENON_NONE, 0, 0); }
static inline TenonValue tenon_bool(int value) {
  return tenon_detail_value(TENON_BOOL, 0, !!value);
}
static inline TenonValue tenon_int(int64_t value) {
  return tenon_detail_value(TENON_INT, 0, (uint64_t)value);
}
static inline TenonValue tenon_uint(uint64_t value) {
  return tenon_detail_value(TENON_UINT, 0, value);
}
static inline TenonValue tenon_float(double value) {
  TenonValue result = tenon_detail_value(TENON_FLOAT, 0, 0);
  result.as.float64 = value;
  return result;
}
static inline TenonValue tenon_pointer(void* address) {
  return tenon_detail_value(TENON_POINTER, 0, (uintptr_t)address);
}
static inline TenonValue tenon_c_string(const char* text) {
  if (!text) return tenon_none();
  return tenon_detail_value(TENON_C_STRING, (uint32_t)strlen(text), (uintptr_t)text);
}
static inline TenonValue tenon_tensor_view(const DLTensor* tensor) {
  return tenon_detail_value(tensor ? TENON_TENSOR_VIEW : TENON_NONE, 0, (uintptr_t)tensor);
}
static inline TenonValue tenon_object(int32_t tag, TenonObject* object) {
  return tenon_detail_value(object ? tag : TENON_NONE, 0, (uintptr_t)object);
}

// Readers

static inline const DLTensor* tenon_value_tensor(const TenonValue* value) {
  if (__builtin_expect(value->tag == TENON_TENSOR_VIEW, 1)) return value->as.tensor;
  return value->tag == TENON_TENSOR ? &((const TenonTensor*)value->as.object)->tensor : NULL;
}

static inline const char* tenon_detail_chars(const TenonValue* value, size_t* size) {
  if (value->tag < TENON_FIRST_OBJECT) {
    *size = value->detail.size;
    return value->as.chars ? value->as.chars : "";
  }
  *size = ((const TenonString*)value->as.object)->size;
  return ((const TenonString*)value->as.object)->data;
}

static inline const char* tenon_value_string(const TenonValue* value, size_t* size) {
  const int32_t tag = value->tag;
  if (tag != TENON_STRING && tag != TENON_STRING_VIEW && tag != TENON_C_STRING) return NULL;
  return tenon_detail_chars(value, size);
}

static inline const char* tenon_value_bytes(const TenonValue* value, size_t* size) {
  if (value->tag != TENON_BYTES && value->tag != TENON_BYTES_VIEW) return NULL;
  return tenon_detail_chars(value, size);
}

static inline const TenonError* tenon_value_error(const TenonValue* value) {
  return value->tag == TENON_ERROR ? (const TenonError*)value->as.object : NULL;
}

static inline void* tenon_value_custom(const TenonValue* value, const char* type_name) {
  if (value->tag != TENON_CUSTOM) return NULL;
  const TenonCustom* custom = (const TenonCustom*)value->as.object;
  return strcmp(custom->type_name, type_name) == 0 ? custom->data : NULL;
}

// Reference counts

static inline void tenon_object_retain(TenonObject* object) {
  if (object) __atomic_fetch_add(&object->references, 1, __ATOMIC_RELAXED);
}

static inline void tenon_object_release(TenonObject* object) {
  if (object && __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) == 0) {
    object->destroy(object);
  }
}

static inline void tenon_value_release(TenonValue* value) {
  if (value->tag >= TENON_FIRST_OBJECT) tenon_object_release(value->as.object);
  *value = tenon_none();
}

// Every object made here is one block: this prefix, the object, then its text or items.
typedef struct TenonDetailPrefix {
  void* resource;
  void (*release)(void*);
} TenonDetailPrefix;

static inline void tenon_detail_destroy(TenonObject* object) {
  TenonDetailPrefix* prefix = (TenonDetailPrefix*)(void*)object - 1;
  if (prefix->release) prefix->release(prefix->resource);
  free(prefix);
}

// The error for a failed allocation cannot allocate. It keeps one reference to itself.
static inline int tenon_detail_out_of_memory(TenonValue* result) {
  static TenonError error = {{1, NULL}, "MemoryError", "out of memory", "", NULL};
  tenon_object_retain(&error.object);
  *result = tenon_object(TENON_ERROR, &error.object);
  return -1;
}

// Puts a zeroed object in *result and returns it, or puts an error there and returns NULL.
static inline void* tenon_detail_allocate(int32_t tag, size_t bytes, void* resource,
                                          void (*release)(void*), TenonValue* result) {
  TenonDetailPrefix* prefix = (TenonDetailPrefix*)calloc(1, sizeof(TenonDetailPrefix) + bytes);
  if (!prefix) {
    if (release) release(resource);
    tenon_detail_out_of_memory(result);
    return NULL;
  }
  prefix->resource = resource;
  prefix->release = release;
  TenonObject* object = (TenonObject*)(void*)(prefix + 1);
  object->references = 1;
  object->destroy = tenon_detail_destroy;
  *result = tenon_object(tag, object);
  return object;
}

// Copies `text` to *cursor, moves that past the NUL and returns the copy.
static inline char* tenon_detail_append(char** cursor, const char* text) {
  const size_t bytes = strlen(text) + 1;
  *cursor += bytes;
  return (char*)memcpy(*cursor - bytes, text, bytes);
}

// Errors

static inline void tenon_detail_release_object(void* object) {
  tenon_object_release((TenonObject*)object);
}

// Makes a copy of `fields` whose context ends with `line`.
static inline int tenon_detail_fail(const TenonError* fields, const char* line,
                                    TenonValue* result) {
  const size_t text =
      strlen(fields->kind) + strlen(fields->message) + strlen(fields->context) + strlen(line) + 4;
  tenon_object_retain((TenonObject*)fields->cause);
  TenonError* error = (TenonError*)tenon_detail_allocate(
      TENON_ERROR, sizeof(TenonError) + text, fields->cause, tenon_detail_release_object, result);
  if (!error) return -1;
  char* cursor = (char*)(error + 1);
  error->cause = fields->cause;
  error->kind = tenon_detail_append(&cursor, fields->kind);
  error->message = tenon_detail_append(&cursor, fields->message);
  error->context = cursor;
  if (*fields->context) tenon_detail_append(&cursor, fields->context);
  if (*fields->context && *line) cursor[-1] = '\n';
  tenon_detail_append(&cursor, line);
  return -1;
}

static inline int tenon_fail(const char* kind, const char* message, TenonValue* result) {
  const TenonError fields = {{0, NULL}, kind, message, "", NULL};
  return tenon_detail_fail(&fields, "", result);
}

static inline int tenon_fail_within(const char* context, TenonValue* result) {
  TenonValue inner = *result;
  const TenonError unknown = {
      {0, NULL}, "RuntimeError", "a call failed without an error", "", NULL};
  tenon_detail_fail(inner.tag == TENON_ERROR ? tenon_value_error(&inner) : &unknown, context,
                    result);
  tenon_value_release(&inner);
  return -1;
}

// Strings and copies

static inline int tenon_detail_string_new(int32_t tag, const void* data, size_t size,
                                          TenonValue* result) {
  if (size > PTRDIFF_MAX / 2) return tenon_detail_out_of_memory(result);
  TenonString* string =
      (TenonString*)tenon_detail_allocate(tag, sizeof(TenonString) + size + 1, NULL, NULL, result);
  if (!string) return -1;
  if (size) memcpy(string + 1, data, size);
  string->data = (const char*)(string + 1);
  string->size = size;
  return 0;
}

static inline int tenon_string_new(const char* data, size_t size, TenonValue* result) {
  return tenon_detail_string_new(TENON_STRING, data, size, result);
}

static inline int tenon_bytes_new(const void* data, size_t size, TenonValue* result) {
  return tenon_detail_string_new(TENON_BYTES, data, size, result);
}

static inline int tenon_value_copy(const TenonValue* value, TenonValue* result) {
  switch (value->tag) {
    case TENON_STRING_VIEW:
    case TENON_C_STRING:
      return tenon_string_new(value->as.chars, value->detail.size, result);
    case TENON_BYTES_VIEW:
      return tenon_bytes_new(value->as.chars, value->detail.size, result);
    case TENON_TENSOR_VIEW:
      return tenon_fail("TypeError", "a borrowed tensor cannot be kept; pass an owned one", result);
    default:
      if (value->tag >= TENON_STRING_VIEW && value->tag < TENON_FIRST_OBJECT) {
        return tenon_fail("TypeError", "a borrowed value of a later version cannot be kept",
                          result);
      }
      if (value->tag >= TENON_FIRST_OBJECT) tenon_object_retain(value->as.object);
      *result = *value;
      return 0;
  }
}

// Containers

static inline void tenon_detail_destroy_items(TenonObject* object) {
  TenonArray* array = (TenonArray*)object;
  for (size_t i = 0; i < array->size; ++i) tenon_value_release((TenonValue*)&array->items[i]);
  tenon_detail_destroy(object);
}

// The items follow `head` bytes, which start with a TenonArray.
static inline int tenon_detail_container_new(int32_t tag, size_t head, const TenonValue* items,
                                             size_t count, TenonValue* result) {
  if (count > PTRDIFF_MAX / 64) return tenon_detail_out_of_memory(result);
  TenonArray* array = (TenonArray*)tenon_detail_allocate(tag, head + count * sizeof(TenonValue),
                                                         NULL, NULL, result);
  if (!array) return -1;
  TenonValue* copies = (TenonValue*)(void*)((char*)array + head);
  array->object.destroy = tenon_detail_destroy_items;
  array->items = copies;
  array->depth = 1;
  for (; array->size < count; ++array->size) {
    const TenonValue* item = &items[array->size];
    if (item->tag == TENON_ARRAY || item->tag == TENON_MAP) {
      const size_t depth = ((const TenonArray*)item->as.object)->depth + 1;
      if (depth > array->depth) array->depth = depth;
    }
    if (tenon_value_copy(item, &copies[array->size]) != 0) {
      *result = copies[array->size];
      tenon_object_release(&array->object);
      return -1;
    }
  }
  if (array->depth <= TENON_MAX_DEPTH) return 0;
  tenon_value_release(result);
  return tenon_fail("ValueError", "arrays and maps nest at most 256 deep", result);
}

static inline int tenon_array_new(const TenonValue* items, size_t count, TenonValue* result) {
  return tenon_detail_container_new(TENON_ARRAY, sizeof(TenonArray), items, count, result);
}

// Keys sort by this class, then within it. It is 0 for what cannot be a key.
static inline int tenon_detail_key_class(const TenonValue* key) {
  size_t size;
  if (key->tag == TENON_INT && key->as.int64 < 0) return 1;
  if (key->tag == TENON_INT || key->tag == TENON_UINT) return 2;
  if (tenon_value_string(key, &size)) return 3;
  return tenon_value_bytes(key, &size) ? 4 : 0;
}

static inline int tenon_detail_compare_keys(const void* left, const void* right) {
  const TenonValue* a = *(const TenonValue* const*)left;
  const TenonValue* b = *(const TenonValue* const*)right;
  const int a_class = tenon_detail_key_class(a), b_class = tenon_detail_key_class(b);
  if (a_class != b_class) return a_class - b_class;
  if (a_class <= 2) return (a->as.uint64 > b->as.uint64) - (a->as.uint64 < b->as.uint64);
  size_t a_size, b_size;
  const char* a_chars = tenon_detail_chars(a, &a_size);
  const char* b_chars = tenon_detail_chars(b, &b_size);
  if (a_size != b_size) return a_size < b_size ? -1 : 1;
  return memcmp(a_chars, b_chars, a_size);
}

static inline int tenon_map_new(const TenonValue* pairs, size_t count, TenonValue* result) {
  if (count > PTRDIFF_MAX / 128) return tenon_detail_out_of_memory(result);
  const size_t head = sizeof(TenonMap) + count * sizeof(TenonValue*);
  if (tenon_detail_container_new(TENON_MAP, head, pairs, 2 * count, result) != 0) return -1;
  TenonMap* map = (TenonMap*)result->as.object;
  const TenonValue** keys = (const TenonValue**)(void*)(map + 1);
  for (size_t i = 0; i < count; ++i) keys[i] = &map->pairs.items[2 * i];
  qsort(keys, count, sizeof(*keys), tenon_detail_compare_keys);
  map->by_key = keys;
  if (count > 0 && tenon_detail_key_class(keys[0]) == 0) {
    tenon_value_release(result);
    return tenon_fail("TypeError", "a map's keys must be integers, strings or bytes", result);
  }
  for (size_t i = 1; i < count; ++i) {
    if (tenon_detail_compare_keys(&keys[i - 1], &keys[i]) != 0) continue;
    tenon_value_release(result);
    return tenon_fail("ValueError", "a map was given the same key twice", result);
  }
  return 0;
}

static inline const TenonValue* tenon_map_find(const TenonMap* map, const TenonValue* key) {
  const TenonValue* const* found = (const TenonValue* const*)bsearch(
      &key, map->by_key, map->pairs.size / 2, sizeof(key), tenon_detail_compare_keys);
  return found ? *found + 1 : NULL;
}

// Tensors, functions and custom objects

static inline int64_t tenon_tensor_size(const DLTensor* tensor) {
  // An empty axis counts as 1 towards `bytes`, since the other axes' strides must still fit.
  int64_t size = 1, bytes = (tensor->dtype.bits + 7) / 8 * tensor->dtype.lanes;
  if (tensor->ndim < 0 || bytes == 0) return -1;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    const int64_t extent = tensor->shape[axis];
    if (extent < 0 || __builtin_mul_overflow(bytes, extent ? extent : 1, &bytes)) return -1;
    size *= extent;
  }
  return size;
}

static inline int tenon_tensor_new(const DLTensor* tensor, void* owner, void (*release)(void*),
                                   TenonValue* result) {
  if (tenon_tensor_size(tensor) < 0) {
    if (release) release(owner);
    return tenon_fail("ValueError", "a tensor's dtype is empty, or a size is negative or too large",
                      result);
  }
  const size_t rank = (size_t)tensor->ndim;
  TenonTensor* made = (TenonTensor*)tenon_detail_allocate(
      TENON_TENSOR, sizeof(TenonTensor) + 2 * rank * sizeof(int64_t), owner, release, result);
  if (!made) return -1;
  made->tensor = *tensor;
  made->tensor.shape = (int64_t*)(void*)(made + 1);
  made->tensor.strides = made->tensor.shape + rank;
  int64_t dense = 1;
  for (size_t axis = rank; axis-- > 0;) {
    made->tensor.shape[axis] = tensor->shape[axis];
    made->tensor.strides[axis] = tensor->strides ? tensor->strides[axis] : dense;
    if (tensor->shape[axis]) dense *= tensor->shape[axis];
  }
  return 0;
}

static inline int tenon_function_new(const char* name, TenonPackedCall call, void* self,
                                     void (*release)(void*), TenonValue* result) {
  TenonFunction* function = (TenonFunction*)tenon_detail_allocate(
      TENON_FUNCTION, sizeof(TenonFunction) + strlen(name) + 1, self, release, result);
  if (!function) return -1;
  char* cursor = (char*)(function + 1);
  function->call = call;
  function->self = self;
  function->name = tenon_detail_append(&cursor, name);
  return 0;
}

static inline int tenon_custom_new(const char* type_name, void* data, void (*release)(void*),
                                   TenonValue* result) {
  TenonCustom* custom = (TenonCustom*)tenon_detail_allocate(
      TENON_CUSTOM, sizeof(TenonCustom) + strlen(type_name) + 1, data, release, result);
  if (!custom) return -1;
  char* cursor = (char*)(custom + 1);
  custom->type_name = tenon_detail_append(&cursor, type_name);
  custom->data = data;
  return 0;
}

static inline int tenon_call(const TenonValue* function, const TenonValue* args, int32_t n,
                             TenonValue* result) {
  if (function->tag != TENON_FUNCTION) {
    return tenon_fail("TypeError", "only a function can be called", result);
  }
  const TenonFunction* callee = (const TenonFunction*)function->as.object;
  *result = tenon_none();
  return callee->call(callee->self, args, n, result);
}

static inline int tenon_module_new(const TenonNamedCall* calls, size_t count, TenonValue* result) {
  TenonValue* pairs = (TenonValue*)calloc(count + 1, 2 * sizeof(TenonValue));
  if (!pairs) return tenon_detail_out_of_memory(result);
  int status = 0;
  for (size_t i = 0; i < count && status == 0; ++i) {
    status = tenon_function_new(calls[i].name, calls[i].call, NULL, NULL, result);
    pairs[2 * i] = tenon_c_string(calls[i].name);
    if (status == 0) pairs[2 * i + 1] = *result;
  }
  if (status == 0) status = tenon_map_new(pairs, count, result);
  for (size_t i = 0; i < count; ++i) tenon_value_release(&pairs[2 * i + 1]);
  free(pairs);
  return status;
}

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // TENON_FFI_DETAIL_C_API_INLINE_H_
