"""IDF1 (Ristani et al. 2016): the share of boxes that are right if each labelled track is given one of ours."""

from collections import Counter, defaultdict

import numpy as np
from scipy.optimize import linear_sum_assignment

from streetgrid.schemas.boxes import iou
from support.commands import rows
from support.tracks import read_tracks


def identity_matches_of(out, video):
    """Of a counted output, for one of its videos that has tracks beside it: of people, or else of vehicles."""
    (size,) = rows(out, "videos", "width, height", f"WHERE video = '{video.name}'")
    truth = read_tracks(video, size)
    where = f"WHERE video = '{video.name}' AND (label = 'person') = {truth[0].label == 'person'}"
    found = rows(out, "tracks", "frame_index, track_id, [x1, y1, x2, y2]", where)
    return identity_matches([(box.frame, box.track, box.corners) for box in truth], found)


def identity_matches(truth, found):
    """Both are rows of frame, track and corners. Returns twice the matches, and the number of all rows."""
    theirs, ours, together = defaultdict(list), defaultdict(list), Counter()
    for boxes, by_frame in ((truth, theirs), (found, ours)):
        for frame, *rest in boxes:
            by_frame[frame].append(rest)
    for frame in theirs.keys() & ours.keys():
        (a, a_boxes), (b, b_boxes) = (zip(*each[frame], strict=True) for each in (theirs, ours))
        together.update((a[i], b[j]) for i, j in np.argwhere(iou(np.array(a_boxes)[:, None], np.array(b_boxes)) >= 0.5))
    labelled, followed = (np.unique([pair[side] for pair in together], return_inverse=True)[1] for side in (0, 1))
    shared = np.zeros((labelled.max() + 1, followed.max() + 1))
    shared[labelled, followed] = list(together.values())
    return np.array([2 * shared[linear_sum_assignment(shared, maximize=True)].sum(), len(truth) + len(found)])
