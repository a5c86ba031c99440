"""Optional dependencies."""

from importlib.util import find_spec

from streetgrid.schemas.errors import UsageError

INFERENCE = ("torch", "timm")
HUB = (*INFERENCE, "transformers")
TRAINING = (*INFERENCE, "onnxscript")


def require_torch(purpose: str, modules: tuple[str, ...] = TRAINING) -> None:
    """Checks for a part of the `torch` extra, without the seconds that importing it takes."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise UsageError(
            f"{purpose} needs {' and '.join(missing)}, of the extra 'torch': "
            "in a clone of streetgrid, run pip install '.[torch]'"
        )
