"""The planner: from shapes, strides, dtype and device facts to a list of kernel launches.

It is pure: it imports no Triton, and touches no tensor and no device.
"""

from .routines import Unsupported, gels, geqrf, orgqr, ormqr, qr, triangularize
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
