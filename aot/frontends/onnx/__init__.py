"""The ONNX importer. Only this package imports `onnx`, which is an extra."""

from aot.errors import ToolError

try:
    import onnx  # noqa: F401
except ImportError:
    raise ToolError("ONNX models need the onnx package; run: pip install 'aot[onnx]'") from None
