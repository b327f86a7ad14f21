"""The kernel, built for AVX2 with FMA."""

include "kernel.pxi"
