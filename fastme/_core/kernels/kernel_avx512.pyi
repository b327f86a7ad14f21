# The same source, compiled for another instruction set.
from fastme._core.kernels.kernel_baseline import *  # noqa: F403
