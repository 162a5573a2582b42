"""Compiles the scheduler and the kernels with g++, and finds the source of a place in the code."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import torch_xpu_linalg as txl
from torch_xpu_linalg._core.paths import cache_directory, source_root
from torch_xpu_linalg.cuda import binaries, nvrtc

_HERE = Path(__file__).parent
_STACK_BYTES = 64 << 10
_KERNEL_FLAGS = (
    *("-O1", "-g1", "-fwhole-program", "-fno-strict-aliasing", "-fno-math-errno"),
    # A collective is known by its address, so no call may be copied. -O1 merges none.
    *("-fno-thread-jumps", "-fno-tree-dominator-opts", "-fno-tree-ch", "-fno-tree-loop-optimize"),
    # NVRTC fuses a * b + c too.
    *("-mfma", "-ffp-contract=fast", "-fexpensive-optimizations"),
    *("-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"),
    f"-Werror=stack-usage={_STACK_BYTES // 2}",  # the rest is for a signal's handler
)
_ASM = re.compile(r'asm(?: volatile)?\("([\w.]+) [^"]*"(.*)\);')


def _library(source, *flags):
    """It is kept on disk."""
    headers = [path.read_text() for path in sorted(_HERE.glob("*.h"))]
    key = hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:24]
    path = cache_directory() / "lockstep" / f"{key}.so"
    with binaries.taking_turns(path):  # a plan loads its kernels in several threads
        if not path.exists():
            draft = path.with_suffix(f".{os.getpid()}")
            command = ["g++", "-std=c++20", "-shared", "-fPIC", "-pipe", f"-I{_HERE}", "-o", draft]
            command += ["-xc++", "-", "-xnone", *flags]
            done = subprocess.run(command, input=source, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            draft.replace(path)
    return path


@cache
def _scheduler_path():
    source = (_HERE / "Fibers.cpp").read_text()
    return _library(source, "-O2", "-Wl,-Bsymbolic-functions", f"-DSTACK_BYTES={_STACK_BYTES}")


@cache
def scheduler():
    return ctypes.PyDLL(_scheduler_path())  # which keeps the GIL: it runs one launch at a time


def _as_call(statement):
    operands = re.findall(r'"=?\w"\((\w+)\)', statement[2])
    return f"{statement[1].replace('.', '_')}({', '.join(operands)});"


class Compiled:
    def __init__(self, source, name, defines):
        text = '#include "Intrinsics.h"\n' + _ASM.sub(_as_call, nvrtc.whole_source(source))
        text += f"\nLOCKSTEP_ENTER({name})\n"
        flags = *_KERNEL_FLAGS, *(f"-D{define}" for define in defines), str(_scheduler_path())
        self._path, self._lines = _library(text, *flags), text.splitlines()
        self.entry = ctypes.cast(ctypes.CDLL(self._path).enter, ctypes.c_void_p)

    def calls_at(self, return_address, kernel_file):
        """The lines of source that lead there, from the kernel's own inwards."""
        maps = Path("/proc/self/maps").read_text().splitlines()
        base = next(int(x.partition("-")[0], 16) for x in maps if x.endswith(self._path.name))
        command = ["addr2line", "--inlines", "-e", self._path, hex(return_address - 1 - base)]
        numbers = re.findall(r"<stdin>:(\d+)", subprocess.check_output(command, text=True))
        files = [kernel_file, *kernel_file.parent.glob("*.h")]
        for root in Path(txl.__file__).parent, source_root() / "src":
            files += root.glob("**/kernels/*.h")
        return list(filter(None, (self._origin(int(x) - 1, files) for x in reversed(numbers))))

    def _origin(self, index, files):
        """Headers are pasted in with no marks. Of equal lines, the neighbours tell which it is."""

        def likeness(lines, at):
            after = zip(lines[at:], self._lines[index:], strict=False)
            before = zip(lines[at::-1], self._lines[index::-1], strict=False)
            return sum(a == b for a, b in (*after, *before))

        found = [
            (likeness(lines, at), f"{file.name}:{at + 1}: {line.strip()}")
            for file in files
            for lines in [file.read_text().splitlines()]
            for at, line in enumerate(lines)
            if line == self._lines[index]
        ]
        return max(found)[1] if found else None
