# The Python package's extension modules.
