"""The kernel, built for AVX-512."""

include "kernel.pxi"
