/* An instance's life, the start and end of a call, and errors. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aot_vulkan_private.h"

bool aot_vulkan_fail(aot_vulkan_t *vulkan, const char *format, ...) {
  if (vulkan->status) return false;
  vulkan->status = AOT_ERROR_DEVICE;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(vulkan->failure, sizeof vulkan->failure, format, arguments);
  va_end(arguments);
  return false;
}

bool aot_vulkan_succeeded(aot_vulkan_t *vulkan, VkResult result, const char *function) {
  if (result == VK_SUCCESS) return true;
  const char *const cause = result == VK_ERROR_OUT_OF_HOST_MEMORY     ? "the host is out of memory"
                            : result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? "the GPU is out of memory"
                            : result == VK_ERROR_DEVICE_LOST          ? "the GPU was lost"
                                                                      : "the driver refused";
  return aot_vulkan_fail(vulkan, "%s: %s gave VkResult %d", cause, function, (int)result);
}

void *aot_vulkan_allocate(aot_vulkan_t *vulkan, size_t count, size_t item_bytes) {
  void *const items = calloc(count ? count : 1, item_bytes);
  if (!items) aot_vulkan_fail(vulkan, "the host is out of memory");
  return items;
}

/* The message moves to the instance, where it outlasts the device. */
static aot_status_t report(aot_vulkan_holder_t *holder, aot_module_t *module) {
  memcpy(holder->failure, holder->vulkan->failure, sizeof holder->failure);
  module->failure = holder->failure;
  return holder->vulkan->status;
}

aot_status_t aot_vulkan_open(aot_vulkan_holder_t *holder, aot_module_t *module,
                             const aot_vulkan_program_t *program) {
  aot_vulkan_t *const vulkan = holder->vulkan = calloc(1, sizeof *vulkan);
  if (!vulkan) {
    module->failure = "the host is out of memory";
    return AOT_ERROR_DEVICE;
  }
  vulkan->program = program;
  vulkan->recordings =
      aot_vulkan_allocate(vulkan, program->recording_count, sizeof *vulkan->recordings);
  if (vulkan->recordings && aot_vulkan_create_device(vulkan) &&
      aot_vulkan_create_pipelines(vulkan) && aot_vulkan_create_memory(vulkan)) {
    return AOT_OK;
  }
  const aot_status_t status = report(holder, module);
  aot_vulkan_close(holder);
  return status;
}

void aot_vulkan_close(aot_vulkan_holder_t *holder) {
  aot_vulkan_t *const vulkan = holder->vulkan;
  if (!vulkan) return;
  if (vulkan->device) {
    aot_vulkan_forget_recordings(vulkan);
    aot_vulkan_destroy_memory(vulkan);
    aot_vulkan_destroy_pipelines(vulkan);
  }
  aot_vulkan_destroy_device(vulkan);
  free(vulkan->recordings);
  free(vulkan);
  holder->vulkan = NULL;
}

aot_status_t aot_vulkan_begin(aot_vulkan_t *vulkan, size_t arena_bytes, aot_vulkan_port_t *ports,
                              size_t port_count) {
  vulkan->status = AOT_OK;
  uint64_t total = 0;
  for (size_t each = 0; each < port_count && total <= INTPTR_MAX; ++each) {
    total += aot_round_up(ports[each].bytes, AOT_WIDEST_ALIGNMENT);
  }
  if (!aot_vulkan_reserve(vulkan, AOT_PORTS, total < INTPTR_MAX ? (size_t)total : INTPTR_MAX, 0) ||
      !aot_vulkan_reserve(vulkan, AOT_ARENA, arena_bytes, vulkan->program->state_bytes)) {
    return vulkan->status;
  }
  uint8_t *view = aot_vulkan_ports(vulkan);
  for (size_t each = 0; each < port_count; ++each) {
    aot_vulkan_port_t *const port = &ports[each];
    port->view = view;
    view += aot_round_up(port->bytes, AOT_WIDEST_ALIGNMENT);
    if (!port->input) continue;
    memcpy(port->view, port->input, port->bytes);
    aot_vulkan_publish(vulkan, port->view, port->bytes);
  }
  return vulkan->status;
}

aot_status_t aot_vulkan_end(aot_vulkan_holder_t *holder, aot_module_t *module, aot_status_t status,
                            const aot_vulkan_port_t *ports, size_t port_count) {
  aot_vulkan_t *const vulkan = holder->vulkan;
  const aot_vulkan_program_t *const program = vulkan->program;
  const uint8_t *const ring = aot_vulkan_arena(vulkan) + program->ring_offset;
  if (status) port_count = 0;
  for (size_t each = 0; each < port_count; ++each) {
    if (ports[each].output) aot_vulkan_download(vulkan, ports[each].view, ports[each].bytes);
  }
  aot_vulkan_download(vulkan, ring, program->ring_bytes);
  /* What comes before an assertion that fails still runs, as it does on a CPU. */
  if (aot_vulkan_finish(vulkan)) return report(holder, module);
  memcpy(module->arena + program->ring_offset, ring, program->ring_bytes);
  for (size_t each = 0; each < port_count; ++each) {
    if (ports[each].output) memcpy(ports[each].output, ports[each].view, ports[each].bytes);
  }
  return status;
}

aot_status_t aot_vulkan_clear_state(aot_vulkan_t *vulkan) {
  const uint8_t zero = 0;
  if (aot_vulkan_begin(vulkan, 0, NULL, 0)) return vulkan->status;
  aot_vulkan_fill(vulkan, aot_vulkan_arena(vulkan), vulkan->program->state_bytes, &zero, 1);
  return vulkan->status;
}
