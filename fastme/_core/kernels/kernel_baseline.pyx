"""The kernel, built for any CPU."""

include "kernel.pxi"
