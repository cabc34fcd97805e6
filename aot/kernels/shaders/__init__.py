"""Rewrites a kernel's loop IR into what a GPU has, so that the shader back ends only print."""
