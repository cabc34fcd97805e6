/* Calls a model on NumPy arrays, given as the addresses of their Python objects. Checking an array
 * and finding its data takes nanoseconds here, and most of a microsecond in Python. */
#include "aot_runner.h"

/* How an array object goes on from its type, in NumPy's binary interface 2. */
typedef struct {
  const void *type;
  void *data;
  int rank;
  const intptr_t *shape, *strides;
  const void *base, *dtype;
  int flags;
} array_t;

enum { CONTIGUOUS_AND_ALIGNED = 0x1 | 0x100 };

static const array_t *array_at(const aot_array_call_t *call, uintptr_t object) {
  return (const array_t *)(object + call->type_offset);
}

static bool is_like(const array_t *array, const array_t *example) {
  if (array->type != example->type) return false; /* and then it may have no other field */
  if (array->dtype != example->dtype || array->rank != example->rank) return false;
  for (int axis = 0; axis < array->rank; ++axis) {
    if (array->shape[axis] != example->shape[axis]) return false;
  }
  return (array->flags & CONTIGUOUS_AND_ALIGNED) == CONTIGUOUS_AND_ALIGNED;
}

aot_status_t aot_runner_call_arrays(const uintptr_t *addresses) {
  const aot_array_call_t *const call = (const aot_array_call_t *)addresses[0];
  const uintptr_t *const objects = addresses + 1;
  void *buffers[call->array_count + 1];
  for (size_t each = 0; each < call->array_count; ++each) {
    const array_t *const array = array_at(call, objects[each]);
    if (each < call->input_count && !is_like(array, array_at(call, call->examples[each]))) {
      return AOT_RUNNER_DECLINED;
    }
    buffers[each] = array->data;
  }
  return aot_runner_call(call->runner, call->function, buffers, NULL);
}
