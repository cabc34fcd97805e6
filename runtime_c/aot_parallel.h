/* How a model shares a dispatch among threads that the application provides.
 *
 * All of it is in this header, so a model that uses it links with any copy of aot_runtime.c.
 */
#ifndef AOT_PARALLEL_H
#define AOT_PARALLEL_H

#include "aot_runtime.h"

/* The least work, in estimated cycles, that is worth handing to a worker. Define it when compiling
 * a model's C if your threads are slower to start than ones that spin. */
#ifndef AOT_CYCLES_PER_WORKER
#define AOT_CYCLES_PER_WORKER 8192
#endif

typedef struct aot_loop aot_loop_t;

/* Runs the workgroups from `first` up to `end`. Each call has a cost of its own. */
typedef void aot_task_fn(const aot_loop_t *loop, size_t worker, size_t first, size_t end);

/* A dispatch whose workgroups may run in any order, and at the same time. */
struct aot_loop {
  aot_task_fn *task;
  size_t count;   /* of workgroups */
  size_t workers; /* the most that may take part: at least 2, and at most `count` */
  size_t grain;   /* about how many workgroups are worth handing over */

  /* The rest is for the task. */
  const void *const *bindings;
  const intptr_t *scalars;
  uint8_t *scratch;
  size_t scratch_stride;
};

/* Calls `loop->task` on ranges that cover each workgroup once, and returns when all have ended and
 * their writes are visible. `worker` must be below `loop->workers`, and two calls that run at the
 * same time must not have the same one. */
typedef void (*aot_parallel_for_fn)(void *context, const aot_loop_t *loop);

/* The rest is for generated code. */

typedef struct {
  aot_parallel_for_fn run;
  void *context;
  size_t workers;
  uint8_t *scratch;
  size_t scratch_stride;
} aot_parallel_t;

static inline aot_status_t aot_parallel_set(aot_parallel_t *parallel, aot_parallel_t wanted,
                                            size_t scratch_size, size_t alignment) {
  if (!wanted.run) wanted.workers = 1;
  if (wanted.workers > 1 && wanted.scratch_stride) {
    if (!wanted.scratch) return AOT_ERROR_NULL;
    if (scratch_size / wanted.scratch_stride < wanted.workers - 1) return AOT_ERROR_ARENA_TOO_SMALL;
    if ((uintptr_t)wanted.scratch & (alignment - 1)) return AOT_ERROR_MISALIGNED;
  }
  *parallel = wanted;
  return AOT_OK;
}

/* Worker 0 has the block that the arena holds for the dispatch. */
static inline void *aot_loop_scratch(const aot_loop_t *loop, size_t worker, void *in_arena) {
  return worker ? loop->scratch + (worker - 1) * loop->scratch_stride : in_arena;
}

static inline void aot_share(const aot_parallel_t *parallel, aot_task_fn *task,
                             const void *const *bindings, const intptr_t *scalars, intptr_t count,
                             uint64_t cycles) {
  if (count <= 0) return;
  aot_loop_t loop = {task, (size_t)count, parallel->workers, 0, bindings, scalars, NULL, 0};
  const uint64_t portions = cycles / AOT_CYCLES_PER_WORKER;
  const size_t most = portions < loop.count ? (size_t)portions : loop.count;
  if (loop.workers > most) loop.workers = most;
  if (loop.workers < 2) {
    task(&loop, 0, 0, loop.count);
    return;
  }
  loop.grain = loop.count / most;
  loop.scratch = parallel->scratch;
  loop.scratch_stride = parallel->scratch_stride;
  parallel->run(parallel->context, &loop);
}

#endif
