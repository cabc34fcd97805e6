/* Checks each shader against the device's limits, and makes its pipeline. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aot_vulkan_private.h"

static size_t count_shaders(const aot_vulkan_t *vulkan) {
  size_t count = 0;
  while (vulkan->program->shaders[count].name) ++count;
  return count;
}

static uint32_t descriptor_count(const aot_vulkan_shader_t *shader) {
  return (uint32_t)strlen(shader->bindings) + 1;
}

static uint32_t invocations(const aot_vulkan_shader_t *shader) {
  return shader->workgroup_size[0] * shader->workgroup_size[1] * shader->workgroup_size[2];
}

static bool check_limits(aot_vulkan_t *vulkan, const aot_vulkan_shader_t *shader) {
  const VkPhysicalDeviceLimits *const limits = &vulkan->properties.limits;
  const struct {
    const char *name;
    uint32_t needed, limit;
  } needs[] = {
#define AOT_NEED(limit, needed) {#limit, needed, limits->limit}
      AOT_NEED(maxPerStageDescriptorStorageBuffers, descriptor_count(shader)),
      AOT_NEED(maxComputeWorkGroupInvocations, invocations(shader)),
      AOT_NEED(maxComputeWorkGroupSize[0], shader->workgroup_size[0]),
      AOT_NEED(maxComputeWorkGroupSize[1], shader->workgroup_size[1]),
      AOT_NEED(maxComputeWorkGroupSize[2], shader->workgroup_size[2]),
      AOT_NEED(maxComputeSharedMemorySize, shader->workgroup_memory_bytes),
#undef AOT_NEED
  };
  for (size_t each = 0; each < sizeof needs / sizeof needs[0]; ++each) {
    if (needs[each].needed <= needs[each].limit) continue;
    return aot_vulkan_fail(vulkan, "%s has a %s of %u, and %s needs %u",
                           vulkan->properties.deviceName, needs[each].name,
                           (unsigned)needs[each].limit, shader->name, (unsigned)needs[each].needed);
  }
  return true;
}

static bool can_set_subgroup_size(const aot_vulkan_t *vulkan, const aot_vulkan_shader_t *shader) {
  const VkPhysicalDeviceSubgroupSizeControlProperties *const sizes = &vulkan->subgroup_sizes;
  const uint32_t size = shader->subgroup_size;
  return sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
         size >= sizes->minSubgroupSize && size <= sizes->maxSubgroupSize &&
         invocations(shader) / size <= sizes->maxComputeWorkgroupSubgroups;
}

static bool create_layouts(aot_vulkan_t *vulkan, const aot_vulkan_shader_t *shader,
                           aot_vulkan_pipeline_t *pipeline) {
  const uint32_t count = descriptor_count(shader);
  VkDescriptorSetLayoutBinding *const bindings =
      aot_vulkan_allocate(vulkan, count, sizeof *bindings);
  if (!bindings) return false;
  for (uint32_t each = 0; each < count; ++each) {
    bindings[each] = (VkDescriptorSetLayoutBinding){each, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                    VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  }
  const VkDescriptorSetLayoutCreateInfo set = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = count,
      .pBindings = bindings};
  const bool has_set = AOT_MAKE(vulkan, vkCreateDescriptorSetLayout, &set, pipeline->set_layout);
  free(bindings);
  const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .setLayoutCount = 1,
                                             .pSetLayouts = &pipeline->set_layout};
  return has_set && AOT_MAKE(vulkan, vkCreatePipelineLayout, &layout, pipeline->layout);
}

static bool create_pipeline(aot_vulkan_t *vulkan, const aot_vulkan_shader_t *shader,
                            aot_vulkan_pipeline_t *pipeline) {
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = "main"},
      .layout = pipeline->layout};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo required = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = shader->subgroup_size};
  if (shader->subgroup_size) {
    if (can_set_subgroup_size(vulkan, shader)) {
      info.stage.pNext = &required;
    } else if (shader->subgroup_size != vulkan->subgroups.subgroupSize) {
      return aot_vulkan_fail(
          vulkan, "%s has a subgroupSize of %u, and %s needs %u; compile with a --gpu that "
                  "describes it",
          vulkan->properties.deviceName, (unsigned)vulkan->subgroups.subgroupSize, shader->name,
          (unsigned)shader->subgroup_size);
    }
    if (vulkan->has_full_subgroups && shader->workgroup_size[0] % shader->subgroup_size == 0) {
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
  }
  const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = shader->code_bytes,
                                         .pCode = shader->code};
  if (!AOT_MAKE(vulkan, vkCreateShaderModule, &code, info.stage.module)) return false;
  const VkResult result =
      vulkan->vkCreateComputePipelines(vulkan->device, 0, 1, &info, NULL, &pipeline->handle);
  vulkan->vkDestroyShaderModule(vulkan->device, info.stage.module, NULL);
  if (result != VK_SUCCESS) pipeline->handle = 0;
  char call[256];
  snprintf(call, sizeof call, "vkCreateComputePipelines for %s", shader->name);
  return aot_vulkan_succeeded(vulkan, result, call);
}

bool aot_vulkan_create_pipelines(aot_vulkan_t *vulkan) {
  const size_t count = count_shaders(vulkan);
  vulkan->pipelines = aot_vulkan_allocate(vulkan, count, sizeof *vulkan->pipelines);
  bool is_made = vulkan->pipelines;
  for (size_t each = 0; each < count && is_made; ++each) {
    const aot_vulkan_shader_t *const shader = &vulkan->program->shaders[each];
    aot_vulkan_pipeline_t *const pipeline = &vulkan->pipelines[each];
    is_made = check_limits(vulkan, shader) && create_layouts(vulkan, shader, pipeline) &&
              create_pipeline(vulkan, shader, pipeline);
  }
  return is_made;
}

void aot_vulkan_destroy_pipelines(aot_vulkan_t *vulkan) {
  const size_t count = vulkan->pipelines ? count_shaders(vulkan) : 0;
  for (size_t each = 0; each < count; ++each) {
    const aot_vulkan_pipeline_t *const pipeline = &vulkan->pipelines[each];
    vulkan->vkDestroyPipeline(vulkan->device, pipeline->handle, NULL);
    vulkan->vkDestroyPipelineLayout(vulkan->device, pipeline->layout, NULL);
    vulkan->vkDestroyDescriptorSetLayout(vulkan->device, pipeline->set_layout, NULL);
  }
  free(vulkan->pipelines);
}
