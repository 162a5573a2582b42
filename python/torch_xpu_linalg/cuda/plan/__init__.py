"""The planner: from shapes, strides, dtype and device facts to a list of kernel launches.

It is pure: it imports no Triton, and touches no tensor and no device.
"""

from .least_squares import gels, triangularize
from .routines import Unsupported, geqrf, orgqr, ormqr, qr
from .schedule import Device, Launch, Matrices, Scalar, Schedule, Variant

__all__ = [
    "Device",
    "Launch",
    "Matrices",
    "Scalar",
    "Schedule",
    "Unsupported",
    "Variant",
    "gels",
    "geqrf",
    "orgqr",
    "ormqr",
    "qr",
    "triangularize",
]
