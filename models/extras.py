"""Optional dependencies."""

from importlib.util import find_spec

from streetgrid.schemas.errors import UsageError


def require_torch(purpose: str) -> None:
    """Checks for the `torch` extra without the seconds that importing it takes."""
    if not all(find_spec(name) for name in ("torch", "timm", "transformers", "onnxscript")):
        raise UsageError(f"{purpose} needs the extra 'torch': in a clone of streetgrid, run pip install '.[torch]'")
