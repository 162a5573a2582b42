"""Runs the source that NVRTC gets on the CPU, with a GPU's warps, work-groups and barriers.

``support.in_lockstep`` is the way in. ``Fibers.cpp`` has the order of execution and the rules.
"""

from .launch import Fault, install, load_planned

__all__ = ["Fault", "install", "load_planned"]
