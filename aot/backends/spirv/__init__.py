"""Loop IR to SPIR-V, written word by word."""

from aot.backends.spirv.shader import Shader, compile_shader

__all__ = ["Shader", "compile_shader"]
