"""Links boxes into tracks: first the pieces that are beyond doubt, and then those pieces, across ever longer gaps.

Each link is judged by the motion both before and after it. It goes by timestamps and distances, not by overlap, so it
also follows a motorcycle that moves more than its length between two looks. Lengths are in sizes of the object's box.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.chains import NONE, Chains, fit_motion, mean_colours
from streetgrid.models.tracking.timeline import BETWEEN_SHOTS_US, Sightings
from streetgrid.schemas.classes import Kind
from streetgrid.schemas.spans import spans_in_parts

FIT_S, FIT_SIZES = 0.6, 2.0  # how much of a piece's end tells its motion
TAILS = 8  # degrees of freedom of the errors: a box that something hides jumps further than a normal law allows


class Round(NamedTuple):
    gap_s: float  # the longest that it bridges; the next look is always within reach
    margin: float  # by which a link must be cheaper than any other of its two ends
    least_s: float = 0.0  # shorter pieces sit it out
    cost_share: float = 1.0  # of the most that a link may cost


# At first no piece has a known motion, so a dear link could as well be from one object to the next.
FIRST_ROUNDS = (Round(0, 5, cost_share=0.55), Round(0, 4, cost_share=0.75), Round(0, 2), Round(0.4, 2), Round(0.4, 0))
LAST_ROUNDS = (Round(1.2, 2, least_s=0.3), Round(0.4, 0), Round(1.2, 0), Round(3, 0), Round(20, 0, least_s=0.3))


class Ends(NamedTuple):
    """One end of each piece. Arrays are stored column by column: numpy is several times slower along short rows."""

    rows: np.ndarray
    times_us: np.ndarray
    centres: np.ndarray  # (n, 2)
    sizes: np.ndarray  # (n, 2)
    paces: np.ndarray  # (n, 2)
    pace_variances: np.ndarray
    colours: np.ndarray  # (n, 6)
    lasts_s: np.ndarray  # the whole piece

    def take(self, places: np.ndarray) -> "Ends":
        return Ends(*(each.T.take(places, axis=-1).T for each in self))


@dataclass(frozen=True)
class Linker:
    """A link's cost is twice its negative log-likelihood. Most settings are standard deviations."""

    jitter: float = 0.07
    """Of a box's centre."""
    size_jitter: float = 0.16
    """Of the logarithm of its sides."""
    colour_jitter: float = 0.06
    """Of its colours, which run from 0 to 1."""
    walking_pace: float = 2.5
    """Of a person of whom nothing is known yet, in sizes a second. So are the next two."""
    driving_pace: float = 6.0
    riding_pace: float = 9.0
    drift: float = 0.35
    """Of the change in pace over a second, at a standstill."""
    turn: float = 0.6
    """Likewise, as a share of the pace."""
    other_kind_cost: float = 7.0
    """Of a link between, say, a motorcycle and a car."""
    other_colour_cost: float = 8.0
    u_turn_cost: float = 8.0
    most_cost: float = 19.0
    longest_moving_s: float = 3.0
    """An object that is hidden for longer is known again only in the same place."""

    def link(self, sightings: Sightings, chains: Chains, usable: np.ndarray, rounds: tuple[Round, ...]) -> None:
        """Adds to the chains, among the boxes that a mask picks."""
        for each in rounds:
            firsts = chains.firsts()
            tails, heads = (np.flatnonzero(usable & (links == NONE)) for links in (chains.after, chains.before))
            lasts_s = np.zeros(len(sightings))
            lasts_s[firsts[tails]] = (sightings.times_us[tails] - sightings.times_us[firsts[tails]]) / 1e6
            tails, heads = (rows[lasts_s[firsts[rows]] >= each.least_s] for rows in (tails, heads))
            last, first = (self._ends(sightings, chains, rows, lasts_s[firsts[rows]]) for rows in (tails, heads))
            earlier, later, costs = self._candidates(sightings, last, first, each.gap_s)
            chosen = _clear_choices(earlier, later, costs, each.margin)
            chosen = chosen[costs[chosen] < each.cost_share * self.most_cost]
            chains.link(earlier[chosen], later[chosen])

    def cut_kinks(self, sightings: Sightings, chains: Chains, suspects: np.ndarray) -> None:
        """Undoes the links after some boxes where the track turns sharply: two objects that met may have swapped."""
        tails = suspects[chains.after[suspects] != NONE]
        heads, nowhere, unknown = chains.after[tails], np.full(len(sightings), NONE), np.zeros(len(tails))
        last = self._ends(sightings, chains._replace(after=nowhere), tails, unknown)
        first = self._ends(sightings, chains._replace(before=nowhere), heads, unknown)
        is_kink = self._costs(sightings, last, first) > self.most_cost / 2
        chains.after[tails[is_kink]] = chains.before[heads[is_kink]] = NONE

    def _ends(self, sightings: Sightings, chains: Chains, rows: np.ndarray, lasts_s: np.ndarray) -> Ends:
        motion, kinds = fit_motion(sightings, chains, rows, FIT_S, FIT_SIZES), sightings.kinds[rows]
        usual = np.select(
            [kinds == Kind.PERSON, kinds == Kind.VEHICLE], [self.walking_pace, self.driving_pace], self.riding_pace
        )
        precision = motion.evidence / self.jitter**2
        variances = 1 / (precision + 1 / usual**2)
        centres, paces = (
            (motion.boxes[:, :2] + motion.boxes[:, 2:]) / 2,
            motion.paces * (precision * variances)[:, None],
        )
        colours = mean_colours(sightings, chains, rows)
        columns = (rows, sightings.times_us[rows], centres, motion.sizes, paces, variances, colours, lasts_s)
        return Ends(*map(np.asfortranarray, columns))

    def _candidates(self, sightings: Sightings, tails: Ends, heads: Ends, gap_s: float) -> tuple[np.ndarray, ...]:
        """The rows and the cost of each link that is cheap enough."""
        clock_us = sightings.timeline.look_clock_us
        next_us = clock_us[np.minimum(sightings.looks[tails.rows] + 1, len(clock_us) - 1)]
        # A piece that lasted a moment tells nothing of what comes long after it.
        reach_us = (1e6 * np.minimum(gap_s, 0.6 + 10 * tails.lasts_s)).astype(np.int64)
        latest_us = np.maximum(np.minimum(next_us, tails.times_us + BETWEEN_SHOTS_US - 1), tails.times_us + reach_us)
        found = []
        for tail, head in spans_in_parts(
            *(heads.times_us.searchsorted(t, "right") for t in (tails.times_us, latest_us))
        ):
            seconds = (heads.times_us[head] - tails.times_us[tail]) / 1e6
            reach = np.where(seconds > self.longest_moving_s, 0.6, 1 + 3 * self.riding_pace * seconds)
            is_near = np.ones(len(tail), bool)
            for axis in (0, 1):  # far quicker than the cost, and most pairs end here
                sides = np.maximum(tails.sizes[:, axis].take(tail), heads.sizes[:, axis].take(head))
                is_near &= abs(heads.centres[:, axis].take(head) - tails.centres[:, axis].take(tail)) < sides * reach
            tail, head = tail[is_near], head[is_near]
            costs = self._costs(sightings, tails.take(tail), heads.take(head))
            found.append([column[costs < self.most_cost] for column in (tails.rows[tail], heads.rows[head], costs)])
        return tuple(np.concatenate(column) for column in zip(*found, strict=True))

    def _costs(self, sightings: Sightings, tail: Ends, head: Ends) -> np.ndarray:
        seconds = (head.times_us - tail.times_us) / 1e6
        moves = (head.centres - tail.centres) / np.sqrt(tail.sizes * head.sizes)
        is_cut = np.asfortranarray(sightings.is_cut.take(tail.rows, axis=0) | sightings.is_cut.take(head.rows, axis=0))

        # Each end foretells the pace across the gap, and the two must agree.
        squared_pace = np.maximum(_squared(tail.paces), _squared(head.paces))
        change = (self.drift**2 + self.turn**2 * squared_pace) * (seconds + FIT_S / 2) / 2
        before, after = tail.pace_variances + change, head.pace_variances + change
        disagreement = _squared(head.paces - tail.paces) / (before + after)
        pace = (tail.paces * after[:, None] + head.paces * before[:, None]) / (before + after)[:, None]

        growth = np.log(head.sizes / tail.sizes)
        variance = 2 * self.jitter**2 + seconds**2 * before * after / (before + after)
        # A box that grows or shrinks on one side moves its centre by half as much.
        innovation = (np.square(moves - pace * seconds[:, None]) / (variance[:, None] + growth**2 / 8)).sum(axis=1)
        size_variance = self.size_jitter**2 * (1 + seconds + _squared(moves) / 2)
        resizing = (growth**2 / (size_variance[:, None] * np.where(is_cut, 6, 1))).sum(axis=1)

        scores, missed = sightings.found.scores, sightings.looks[head.rows] - sightings.looks[tail.rows] - 1
        costs = sum((TAILS + 2) * np.log1p(each / TAILS) for each in (disagreement, innovation, resizing))
        costs += 1.5 * np.log(variance / (2 * self.jitter**2)) - np.log(scores[tail.rows] * scores[head.rows])
        costs += self.other_kind_cost * (sightings.kinds[tail.rows] != sightings.kinds[head.rows])
        costs += np.minimum(_squared(head.colours - tail.colours) / 6 / self.colour_jitter**2, self.other_colour_cost)
        is_sure = np.minimum(_squared(tail.paces) / tail.pace_variances, _squared(head.paces) / head.pace_variances) > 9
        turns = (tail.paces * head.paces).sum(axis=1) < -self.drift
        backs_up = (moves * pace).sum(axis=1) < -np.sqrt(_squared(pace)) / 2  # by half its size: the next in line
        costs += self.u_turn_cost * (is_sure & (turns | backs_up))
        return costs + (missed > 0) * (2 + seconds / (0.2 + np.minimum(tail.lasts_s, head.lasts_s)) / 2)


def _squared(vectors: np.ndarray) -> np.ndarray:
    return np.square(vectors).sum(axis=1)


def _clear_choices(earlier: np.ndarray, later: np.ndarray, costs: np.ndarray, margin: float) -> np.ndarray:
    """The links that are the cheapest of both their ends by the margin, then the same among the rest, and so on."""
    left, chosen = np.argsort(costs, kind="stable"), [np.zeros(0, int)]
    while len(left):
        is_clear = np.ones(len(left), bool)
        for ends in (earlier[left], later[left]):
            order = np.argsort(ends, kind="stable")
            is_first = np.diff(ends[order], prepend=NONE) != 0
            leads = np.where(np.append(is_first[1:], True), np.inf, np.diff(costs[left][order], append=np.inf))
            is_clear[order] &= is_first & (leads >= margin)
        if not is_clear.any():
            break
        chosen.append(new := left[is_clear])
        left = left[~np.isin(earlier[left], earlier[new]) & ~np.isin(later[left], later[new])]
    return np.concatenate(chosen)
