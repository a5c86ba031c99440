"""What the tests share: made-up footage, a stand-in model, and ways to run a command and read its output."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
DATA = REPOSITORY.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real footage is not beside this checkout")
