"""Build the compiled core: each .pyx is a module, and the kernel has one per instruction set."""

import os
import sys
import sysconfig
from pathlib import Path
from zlib import crc32

import Cython
import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

CHECKED = os.environ.get("FASTME_CHECKED") == "1"  # turns bounds checks on
BASELINE_ONLY = os.environ.get("FASTME_BASELINE_ONLY") == "1"
# The target's architecture, which on a Mac needn't be the machine's.
IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64")) and (
    "arm64" not in os.environ.get("ARCHFLAGS", "")
)

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
}
# No -ffast-math and no -march=native: NaN must stay NaN, and one wheel must run on any CPU.
FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in ("f", "dq", "vl", "bw", "cd"))]
WIDE_KERNELS = {
    "kernel_avx2": [*AVX2, "-DLANES=4"],
    "kernel_avx512": [*AVX512, "-mprefer-vector-width=512", "-DLANES=8"],
}
MSVC_WIDE_KERNELS = {"kernel_avx2": ["/arch:AVX2"], "kernel_avx512": ["/arch:AVX512"]}
COMPILER_VARIABLES = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LDSHARED", "ARCHFLAGS")


class BuildWithFlags(build_ext):
    """Choose the flags once the compiler is known, and rebuild whatever a change has made stale."""

    def build_extensions(self) -> None:
        # Cython doesn't notice new directives or another NumPy, so each has its own folder.
        folder = f"build/cython-{crc32(f'{DIRECTIVES} {np.__version__}'.encode()):08x}"
        translated = cythonize(self.extensions, build_dir=folder, compiler_directives=DIRECTIVES)
        headers = [path.as_posix() for path in Path("fastme").rglob("*.h")]
        for module, result in zip(self.extensions, translated, strict=True):
            module.sources = result.sources
            module.extra_compile_args = self.flags(module.name.rpartition(".")[2])
            module.depends = [*headers, self.stamp(module)]
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def flags(self, stem: str) -> list[str]:
        if self.compiler.compiler_type == "msvc":
            return ["/O2", *MSVC_WIDE_KERNELS.get(stem, [])]
        return [*FLAGS, "-g1" if CHECKED else "-g0", *WIDE_KERNELS.get(stem, [])]

    def stamp(self, module: Extension) -> str:
        """A file that is rewritten only when the way to compile the module changes."""
        settings = [module.extra_compile_args, module.define_macros, module.libraries, DIRECTIVES]
        settings += [Cython.__version__, np.__version__, *map(os.environ.get, COMPILER_VARIABLES)]
        path = Path(self.build_temp, f"{module.name}.settings")
        if not path.exists() or path.read_text() != ascii(settings):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(ascii(settings))
        return str(path)


class WholeSource(sdist):
    """By default an sdist has the tests without the helpers, scripts and pages that they read."""

    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        others = [
            str(path)
            for pattern in ("CHANGELOG.md", "tests/**/*", "bench/**/*", "docs/**/*")
            for path in Path().glob(pattern)
            if path.is_file() and "__pycache__" not in path.parts
        ]
        super().make_release_tree(base_dir, sorted({*files, *others}))


def extension(source: Path) -> Extension:
    numpy_root = Path(np.__file__).parent
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[np.get_include(), "fastme/_core/vector"],
        library_dirs=[str(numpy_root / "random" / "lib"), str(numpy_root / "_core" / "lib")],
        libraries=["npyrandom", "npymath", *([] if sys.platform == "win32" else ["m"])],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )


skipped = WIDE_KERNELS if BASELINE_ONLY or not IS_X86 else ()
sources = [path for path in sorted(Path("fastme").rglob("*.pyx")) if path.stem not in skipped]
setup(
    cmdclass={"build_ext": BuildWithFlags, "sdist": WholeSource},
    ext_modules=[extension(source) for source in sources],
)
