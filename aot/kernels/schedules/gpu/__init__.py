"""The schedules for GPUs. They know a device only through its `#iree_gpu.target` description."""
