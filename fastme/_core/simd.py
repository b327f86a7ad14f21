"""Choose the build of the kernel that suits this CPU. FASTME_SIMD overrides the choice."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

_MODULE = "fastme._core.kernels.kernel_"
_NEEDS = {"baseline": (), "avx2": ("AVX2", "FMA3"), "avx512": ("AVX2", "FMA3", "AVX512_SKX")}


def available() -> list[str]:
    """The instruction sets that were built and that this CPU has, slowest first."""
    return [
        name
        for name, features in _NEEDS.items()
        if all(map(__cpu_features__.get, features)) and find_spec(_MODULE + name)
    ]


def load(name: str) -> ModuleType:
    if name not in available():
        choices = ", ".join(available())
        raise ImportError(f"FASTME_SIMD={name} can't run here. Unset it, or choose from {choices}.")
    return import_module(_MODULE + name)


def _fastest() -> str:
    if not available():
        raise ImportError("fastme's compiled core is missing. In a checkout, `pip install -e .`")
    return available()[-1]


NAME = os.environ.get("FASTME_SIMD") or _fastest()
kernel = load(NAME)
