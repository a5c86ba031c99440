"""A count against checks: which crossings it missed or made up, and from those each line's error."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streetgrid.schemas.cameras import Camera
from streetgrid.transforms.counting.comparing import Compared
from streetgrid.transforms.metrics.checks import Check, Mark
from streetgrid.transforms.metrics.uncertainty import estimate_errors

SAME_S = 0.001  # a crossing this near to a confirmed or a rejected one is that one
NEAR_S = 1.0  # how far a recount may move a crossing, and how late a key may be pressed for a missed one
Row = dict[str, Any]  # of `crossings`


class Footage(NamedTuple):
    """A video that was counted."""

    name: str
    content: str
    length_s: float
    camera: Camera
    size: tuple[int, int]  # of the picture that the camera's lines are in


class Outcome(NamedTuple):
    """Of one check."""

    check: Check
    right: list[tuple[Mark, Row]]  # true crossings that were counted, perhaps as another class
    missed: list[Mark]
    extra: list[Row]


def judge(check: Check, crossings: Sequence[Row]) -> Outcome:
    """Pairs marks with the crossings of the check's video and line, which may be those of a later count."""
    near = dict(enumerate(row for row in crossings if check.start_s - NEAR_S <= row["time_s"] < check.stop_s + NEAR_S))
    marks = dict(enumerate(check.marks))

    def paired(verdicts: Sequence[str], within_s: float) -> Iterator[tuple[Mark, Row]]:
        candidates = sorted(
            (apart_s, mark.label != row["label"], m, r)
            for m, mark in marks.items()
            for r, row in near.items()
            if mark.verdict in verdicts and mark.direction == row["direction"]
            if (apart_s := abs(mark.time_s - row["time_s"])) <= within_s
            # What was missed near a stretch's end must not be paired with another object, just beyond it.
            if mark.verdict != "missed" or check.start_s <= row["time_s"] < check.stop_s
        )
        return ((marks.pop(m), near.pop(r)) for *_, m, r in candidates if m in marks and r in near)

    # Verdicts first, so that a rejected crossing doesn't stand in for a missed one beside it.
    pairs = [*paired(("confirmed", "rejected"), SAME_S), *paired(("confirmed", "missed"), NEAR_S)]
    extra = [row for mark, row in pairs if mark.verdict == "rejected"]
    extra += [row for row in near.values() if check.start_s <= row["time_s"] < check.stop_s]
    right = [(mark, row) for mark, row in pairs if mark.verdict != "rejected"]
    return Outcome(check, right, [mark for mark in marks.values() if mark.verdict != "rejected"], extra)


@dataclass(frozen=True)
class Checked:
    outcomes: dict[tuple[str, str], list[Outcome]]  # by camera and line
    footage_s: Mapping[str, float]  # by camera
    set_aside: int  # checks whose line has moved, or whose footage has left the output

    def summary(self) -> dict[str, Any] | None:
        """As the report has it. None if nothing was checked."""
        lines = [self._of_line(*key) for key in sorted(self.outcomes)]
        return {"lines": lines, "set_aside": self.set_aside} if lines or self.set_aside else None

    def compared(self) -> Iterator[Compared]:
        """With each true and each extra crossing as a period of its own, so that no error cancels another."""
        for (camera, line), outcomes in sorted(self.outcomes.items()):
            pairs: list[tuple[Mark | None, Row | None]] = []
            for _, right, missed, extra in outcomes:
                pairs += [*right, *((mark, None) for mark in missed), *((None, row) for row in extra)]
            for period, (mark, row) in enumerate(pairs):
                if mark and row and mark.label == row["label"]:
                    yield Compared(camera, line, mark.direction, mark.label, period, 1, 1)
                    continue
                if mark:
                    yield Compared(camera, line, mark.direction, mark.label, period, 1, 0)
                if row:
                    yield Compared(camera, line, row["direction"], row["label"], period, 0, 1)

    def _of_line(self, camera: str, line: str) -> dict[str, Any]:
        outcomes = self.outcomes[camera, line]
        counts = np.array([[len(each.right), len(each.missed), len(each.extra)] for each in outcomes])
        right, missed, extra = counts.sum(axis=0).tolist()
        checked_s = sum(each.check.stop_s - each.check.start_s for each in outcomes)
        share = float(np.clip(round(checked_s / self.footage_s[camera], 9), 1e-9, 1))
        error, bias = (each._asdict() for each in estimate_errors(counts, share)) if right + missed else (None, None)
        return {
            "camera": camera,
            "line": line,
            "stretches": len(outcomes),
            "checked_s": round(checked_s, 3),
            "share": share,
            "true": right + missed,
            "missed": missed,
            "extra": extra,
            "wrong_class": sum(mark.label != row["label"] for each in outcomes for mark, row in each.right),
            "error": error,
            "bias": bias,
        }


def judge_checks(checks: Sequence[Check], footage: Sequence[Footage], crossings: Callable[[str], list[Row]]) -> Checked:
    """Judges the checks that are done. `crossings` gives those of a video, by its name."""
    holding, footage_s = defaultdict[str, list[Footage]](list), Counter[str]()
    for video in footage:
        holding[video.content].append(video)
        footage_s[video.camera.name] += video.length_s  # type: ignore[assignment]
    outcomes, set_aside, read = defaultdict[tuple[str, str], list[Outcome]](list), 0, cache(crossings)
    for check in (each for each in checks if each.is_done):
        same = sorted(holding[check.content], key=lambda each: each.name != check.video)
        if same and (line := check.line_in(same[0].camera, same[0].size)) is not None:
            own = [row for row in read(same[0].name) if row["line"] == line]
            outcomes[same[0].camera.name, line].append(judge(check, own))
        else:
            set_aside += 1
    return Checked(dict(outcomes), footage_s, set_aside)
