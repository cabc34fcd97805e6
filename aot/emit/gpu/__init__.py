"""Output folders for GPUs: C that runs shaders through Vulkan, or shaders with a dispatch plan."""
