import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

from fastme.backend import get_include

module = Extension("client", ["client.pyx"], include_dirs=[numpy.get_include()])
setup(name="client", ext_modules=cythonize(module, include_path=[get_include()]))
