"""streetgrid from Python: each function does what the command of its name does."""

import lazy_loader

# __init__.pyi lists the names. Each is imported at its first use, so that a query starts without Beam.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
