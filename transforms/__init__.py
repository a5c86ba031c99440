"""Beam transforms, from video to counts. The folders beside them hold the plain functions that do the work."""

import lazy_loader

# __init__.pyi lists the names. Each is imported at its first use, since decoders and queries start without Beam.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
