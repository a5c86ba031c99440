"""Saving a drawing in a cameras file, the grid on the road, and the lines that are offered."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streetgrid.schemas.cameras import GroundPoint
from streetgrid.transforms.cameras.drawing import Drawing, Shape
from streetgrid.transforms.cameras.editing import CamerasText, Conflict
from streetgrid.transforms.cameras.file import parse_cameras, read_cameras
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.counting.lines import cross_line
from streetgrid.transforms.counting.paths import Path
from streetgrid.transforms.counting.suggesting import suggest_lines
from support import junction

SIZE = (640, 480)
CORNERS = [(0, 0), (90, 0), (90, 90), (0, 90)]
POINTS = [f"pixel = [{x}, {y}], metres = [{x}, {y}]" for x, y in CORNERS]
OTHER = "\n# keep: the next camera\n[camera.b]\nlines.n = [[1, 2], [3, 4]]  # keep: its line\n"
LAYOUTS = [
    "",
    OTHER,
    f"# keep\n[camera.a]\ntimezone = 'UTC'  # keep: zone\n{OTHER}",
    "[camera.a]\nlines.n = [[1, 2], [3, 4]]\nrate = 5 # keep\n# keep: east\n"
    "lines.e = { points = [[5, 6], [7, 8]], left = 'in' }\nmasks.n = [[1, 1], [2, 2], [1, 3]]\n"
    f"ground = [\n{''.join(f'  {{ {each} }},{chr(10)}' for each in POINTS)}]\n{OTHER}",
    f"[camera.a]\nrate = 5\n[camera.a.lines]\n# keep\nn = [[1, 2], [3, 4]]\n{OTHER}"
    "[camera.a.zones]\ne = [[1, 1], [2, 2], [1, 3]]",
    f"[camera.a.lines.n]\npoints = [[1, 2], [3, 4]]\nleft = 'in'\n{OTHER}",
    "[camera.a]\n" + "".join(f"[[camera.a.ground]]\n{each.replace(', m', chr(10) + 'm')}\n" for each in POINTS) + OTHER,
    "\ufeff[Camera.a]\r\nSize = [640, 480]\r\nLines.n = [[1, 2], [3, 4]]\r\n# keep\r\n",
    "camera.a.rate = 5\ncamera.a.lines.n = [[1, 2], [3, 4]]\ncamera.b.rate = 6 # keep\n",
    "[camera]\na = { rate = 5, lines = { n = [[1, 2], [3, 4]] } } # keep\n",
    f"[camera.a]\nlines = {{ n = [[1, 2], [3, 4]] }}\n{OTHER}",
]
names = st.sampled_from(["n", "e", "two words", 'a."b"\n[camera.c]', "東"])


def shapes(corners, **more):
    points = st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=corners, max_size=corners)
    return st.lists(
        st.builds(Shape, name=names, was=names, points=points, **more), max_size=3, unique_by=lambda s: s.name
    )


grounds = st.sampled_from([[], CORNERS, [*CORNERS, (40, 20)], [(5, 5), *CORNERS[1:]]]).map(
    lambda points: [{"pixel": each, "metres": each} for each in points]
)
drawings = st.builds(Drawing, lines=shapes(2, left=st.none() | names), zones=shapes(3), masks=shapes(3), ground=grounds)


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
@settings(max_examples=25)
@given(st.lists(drawings, min_size=2, max_size=2))
def test_any_drawing_is_saved_and_all_else_is_kept(tmp_path_factory, text, edits):
    (path := tmp_path_factory.getbasetemp() / "drawn.toml").write_bytes(text.encode())
    before = CamerasText(str(path))
    for drawing in edits:
        CamerasText(str(path)).save("a", drawing, CamerasText(str(path)).drawing("a"), SIZE)
        after, saved = CamerasText(str(path)), path.read_bytes().decode()
        assert after.drawing("a").keys() == drawing.keys()
        assert after.drawn("a", Drawing()).get("b") == before.cameras.get("b")
        assert (after.cameras["a"].rate, after.cameras["a"].size) == (before.drawn("a", Drawing())["a"].rate, SIZE)
        assert sorted(re.findall("# keep.*", saved)) == sorted(re.findall("# keep.*", text))
        assert saved.startswith("\ufeff") == text.startswith("\ufeff")


def test_only_what_has_changed_is_rewritten(tmp_path):
    text = (
        f"[camera.a]\nsize = [640, 480]\nlines.n = [ [1,2], [3,4] ] # north\nlines.e = [[5, 6], [7, 8]] # east\n{OTHER}"
    )
    (real := tmp_path / "real.toml").write_text(text)
    real.chmod(0o600)
    (path := tmp_path / "c.toml").symlink_to(real)
    base, drawing = (CamerasText(str(path)).drawing("a") for _ in range(2))
    drawing.lines[1].name, drawing.flows = "gate", [Shape(name="in", ends=("n", "gate"))]
    real.write_text(text := text.replace("[camera.b]", "[camera.b]\nrate = 5"))  # meanwhile, but no shape of this one
    CamerasText(str(path)).save("a", drawing, base, SIZE)
    assert real.read_text() == text.replace("lines.e", "lines.gate").replace(
        "# east", '# east\nflows.in = ["n", "gate"]'
    )
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    with pytest.raises(Conflict, match="edited meanwhile"):
        CamerasText(str(path)).save("a", base, base, SIZE)


def test_a_file_that_is_gone_is_written_again_whole(tmp_path):
    keys = "\nmatch = 'x/*'\ntimezone = 'UTC'\nmasks.sky = [[0, 0], [9, 0], [9, 9]]"
    cameras = parse_cameras(junction.cameras_file("j", degrees=True) + keys, "")
    CamerasText(url := str(tmp_path / "c.toml"), cameras).save("a", Drawing(), Drawing(), SIZE)
    assert read_cameras(url)[0] == cameras[0]


def test_the_grid_lies_on_whole_metres():
    pixels = list(map(tuple, junction.pixels(junction.CORNERS_M)))
    ground = Ground.fit([GroundPoint(*each) for each in zip(pixels, junction.CORNERS_M, strict=True)])
    step_m, lines = ground.grid(pixels)
    ends = ground.metres(np.reshape([line for line, _ in lines], (-1, 2))).reshape(-1, 2, 2)
    assert (step_m, len(lines) > 120) == (1, True)
    assert ends == pytest.approx(ends.round(), abs=0.05)
    places = np.where(np.ptp(ends.round(), axis=1)[:, 0], ends[:, 0, 1], ends[:, 0, 0]).round()
    assert [is_fifth for _, is_fifth in lines] == (places % 5 == 0).tolist()


def test_each_carriageway_is_offered_one_line_that_all_of_it_crosses():
    def path(x, first_y, last_y):
        feet = np.column_stack([np.full(50, x), np.linspace(first_y, last_y, 50)])
        return Path(np.arange(50) / 10, feet, np.full(50, 30.0))

    whole = [*(path(x, 0, 470) for x in range(60, 200, 15)), *(path(x, 470, 0) for x in range(420, 560, 20))]
    pieces, parked = [path(x, 0, 130) for x in range(60, 200, 30)], [path(300, 200, 203)] * 20
    lines = list(suggest_lines(whole + pieces + parked, SIZE))
    crossed = np.array([[len(cross_line(line, *each[:3])) for each in whole] for line in lines])
    assert (crossed.sum(axis=1).tolist(), set(crossed.sum(axis=0))) == ([10, 7], {1})
    assert list(suggest_lines(parked, SIZE)) == list(suggest_lines([], SIZE)) == []
