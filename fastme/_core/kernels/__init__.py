"""The kernel, compiled once for each instruction set."""
