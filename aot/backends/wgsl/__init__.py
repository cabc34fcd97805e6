"""Loop IR to WGSL, the shading language of WebGPU."""

from aot.backends.wgsl.shader import print_shader

__all__ = ["print_shader"]
