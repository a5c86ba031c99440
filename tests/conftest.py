import hypothesis
import pytest

from streetgrid.models import stores
from streetgrid.transforms.plumbing import storage
from support import blobs
from support.commands import streetgrid

pytest_plugins = ["support.object_store"]
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in (stores, storage):
        monkeypatch.setattr(module, "RETRY_WAITS_S", (0, 0, 0))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return blobs.write_model(tmp_path_factory.mktemp("model") / "blobs")


@pytest.fixture
def videos(tmp_path):
    (tmp_path / "videos").mkdir()
    return tmp_path / "videos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(model, videos, out):
    """`streetgrid run` with the stand-in model. Returns the exit status."""

    def run(*options, input=videos, output=out):
        return streetgrid("run", input, "--output", output, "--model", model, *options)

    return run


@pytest.fixture
def refusal(capsys):
    """Checks that a command ended as wrong usage with one line, and returns the line."""

    def refusal(status):
        (line,) = capsys.readouterr().err.splitlines()
        assert status == 2, line
        return line

    return refusal
