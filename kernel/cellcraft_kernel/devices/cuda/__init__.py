"""The device for NVIDIA cards. docs/gpu.md says how it works.

Only `driver` imports numba-cuda, so graphs can be lowered and checked without it.
"""
