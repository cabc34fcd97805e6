"""Runs single shaders, in SPIR-V or WGSL, through the `wgpu` package."""

import functools

import numpy as np

from tests.support.tools import require_oracle, skip_or_fail

ALIGNMENT = 64
# Narrower than any real limit, so that most dispatches fold their grid.
_GRID_WIDTH = 7


@functools.cache
def device():
    wgpu = require_oracle("wgpu")
    adapters = [each for each in wgpu.gpu.enumerate_adapters_sync() if "Vulkan" in each.summary]
    if not adapters:
        skip_or_fail("there is no Vulkan driver: install the Debian package mesa-vulkan-drivers")
    return adapters[0].request_device_sync()


class Memory:
    """One buffer on the device, which holds every binding of every dispatch."""

    def __init__(self, data):
        usage = require_oracle("wgpu").BufferUsage
        self.usage = usage.STORAGE | usage.COPY_SRC | usage.COPY_DST
        data = bytes(data)
        padded = data + bytes(ALIGNMENT - len(data) % ALIGNMENT)
        self.buffer = device().create_buffer_with_data(data=padded, usage=self.usage)

    def read(self):
        return np.frombuffer(device().queue.read_buffer(self.buffer), np.uint8).copy()

    def write(self, data):
        device().queue.write_buffer(self.buffer, 0, data)

    def dispatch(self, pipeline, offsets, scalars, workgroups):
        words = np.array([*offsets, *scalars, workgroups, 0], np.int64).astype(np.uint32)
        parameters = device().create_buffer_with_data(data=words, usage=self.usage)
        entries = [
            {"binding": number, "resource": {"buffer": buffer}}
            for number, buffer in enumerate((self.buffer, parameters))
        ]
        group = device().create_bind_group(
            layout=pipeline.get_bind_group_layout(0), entries=entries
        )
        encoder = device().create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(_GRID_WIDTH, -(-workgroups // _GRID_WIDTH))
        compute.end()
        device().queue.submit([encoder.finish()])


def pipeline_of(source):
    module = device().create_shader_module(code=source)
    return device().create_compute_pipeline(
        layout="auto", compute={"module": module, "entry_point": "main"}
    )
