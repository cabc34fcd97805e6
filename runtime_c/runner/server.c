/* Serves calls on one instance of a model until its input ends, so state lasts between them.
 *
 * A request is a `request_t`, the dimensions, the size of each buffer, and the inputs' bytes. The
 * reply is any traces or instrument buffers, then DONE, a status and its text, and on success the
 * results. The report of a crash is followed by the instrument buffers.
 */
#include "aot_board.h"
#include "aot_runner.h"

enum { INIT = 0, RESET = 1, PREPARE = 2, CALL = 3, INSTRUMENTS = 4 };

typedef struct {
  uint64_t command, function, timeout_tenths;
  uint64_t dim_count, input_count, buffer_count, size_count;
} request_t;

static size_t read_size(void) {
  uint64_t word;
  aot_board_read(&word, sizeof word);
  return word > SIZE_MAX ? SIZE_MAX : (size_t)word;
}

static void send_trace(void *context, const char *key, const aot_tensor_t *tensors, size_t count) {
  (void)context;
  aot_write_word(AOT_REPLY_TRACE);
  aot_write_text(key);
  aot_write_word(count);
  for (const aot_tensor_t *tensor = tensors; tensor < tensors + count; ++tensor) {
    aot_write_text(tensor->element);
    aot_write_word(tensor->rank);
    for (size_t axis = 0; axis < tensor->rank; ++axis) aot_write_word(tensor->shape[axis]);
    aot_board_write(tensor->data, aot_tensor_bytes(tensor));
  }
}

static aot_status_t send_buffer(void *context, const void *data, size_t bytes) {
  (void)context;
  aot_write_word(AOT_REPLY_INSTRUMENTS);
  aot_write_word(bytes);
  aot_board_write(data, bytes);
  return AOT_OK;
}

static aot_runner_t *served;

void aot_after_crash(void) {
  aot_runner_t *const runner = served;
  served = NULL; /* in case this crashes too */
  if (runner) aot_runner_instruments(runner, send_buffer, NULL);
  aot_write_word(AOT_REPLY_DONE);
}

/* Reads an input, or drops it if there was no room, which keeps the stream in step. */
static void receive(uint8_t *buffer, size_t bytes) {
  uint8_t dropped[256];
  if (buffer) aot_board_read(buffer, bytes);
  for (size_t done = 0; !buffer && done < bytes; done += sizeof dropped) {
    aot_board_read(dropped, bytes - done < sizeof dropped ? bytes - done : sizeof dropped);
  }
}

static aot_status_t execute(aot_runner_t *runner, const request_t *request, void *const *buffers,
                            const size_t *dims, size_t *sizes) {
  switch (request->command) {
    case INIT: return aot_runner_init(runner, dims[0], send_trace, NULL);
    case RESET: return aot_runner_reset(runner);
    case PREPARE: return aot_runner_prepare(runner, request->function, buffers, dims, sizes);
    case INSTRUMENTS: return aot_runner_instruments(runner, send_buffer, NULL);
    default: return aot_runner_call(runner, request->function, buffers, dims);
  }
}

static void serve(aot_runner_t *runner, const request_t *request) {
  const size_t input_count = request->input_count, buffer_count = request->buffer_count;
  size_t dims[request->dim_count + 1], bytes[buffer_count + 1], sizes[request->size_count + 1];
  void *buffers[buffer_count + 1];
  aot_status_t status = runner ? AOT_OK : AOT_RUNNER_NO_MEMORY;

  for (size_t each = 0; each < request->dim_count; ++each) dims[each] = read_size();
  for (size_t each = 0; each < buffer_count; ++each) {
    bytes[each] = read_size();
    buffers[each] = aot_board_allocate(bytes[each]);
    if (!buffers[each]) status = AOT_RUNNER_NO_MEMORY;
  }
  for (size_t each = 0; each < input_count; ++each) receive(buffers[each], bytes[each]);

  aot_board_watch((uint32_t)request->timeout_tenths);
  if (!status) status = execute(runner, request, buffers, dims, sizes);
  aot_board_watch(0);

  aot_write_word(AOT_REPLY_DONE);
  aot_write_word(status != AOT_OK);
  aot_write_text(aot_runner_explain(runner, status));
  for (size_t each = 0; !status && each < request->size_count; ++each) aot_write_word(sizes[each]);
  for (size_t each = input_count; !status && each < buffer_count; ++each) {
    aot_board_write(buffers[each], bytes[each]);
  }
  for (size_t each = buffer_count; each--;) {
    if (buffers[each]) aot_board_release(buffers[each]);
  }
}

int main(void) {
  aot_board_start();
  served = aot_runner_open();
  for (;;) {
    request_t request;
    aot_board_read(&request, sizeof request);
    serve(served, &request);
  }
}
