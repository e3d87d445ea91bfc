"""The tracer, and what is built on it: `jit`, control flow, the transforms and the optimisers.

It stands on the package's other modules, and none of them imports it.
"""
