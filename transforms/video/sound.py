"""Measures a video's sound track, which is a second clock to check its pictures' by."""

import av

LEAST_SHARE = 1 / 5  # of the pictures' length. A shorter track was switched off, and says nothing of their pace
MOST_LEAD_S = 30  # two streams that begin further apart may not share a clock


class Sound:
    """Takes the packets of a sound track in order."""

    def __init__(self) -> None:
        self._first: int | None = None
        self._last = self._heard = self._spanned = 0  # in the track's own units of time
        self._unit_s = self._packet_s = 0.0
        self._packets = 0

    def add(self, packet: av.Packet) -> None:
        if (stamp := packet.pts) is None or packet.is_discard:
            return
        if self._first is None:
            self._first, self._last, self._unit_s = stamp, stamp, float(packet.time_base or 0)
            # An MP4's durations are only the steps of its stamps, but each packet of AAC holds as much as the next.
            if (decoder := packet.stream.codec_context) and decoder.name == "aac" and decoder.sample_rate:
                self._packet_s = decoder.frame_size / decoder.sample_rate
        self._packets += 1
        self._heard += packet.duration or 0
        self._spanned, self._last = self._spanned + max(0, stamp - self._last), stamp  # a clock may restart

    def length_s(self, start_s: float | None, pictures_s: float) -> float | None:
        """Returns how long the sound says that the pictures last, or None if it can't tell.

        That is no less than all that is heard, and no more than that with the gaps in it. Between the two, the
        pictures' own length is returned.

        Args:
            start_s: the timestamp of the first picture.
            pictures_s: how long the pictures last by their own clock.
        """
        if self._first is None:
            return None
        delay_s = 0.0 if start_s is None else self._first * self._unit_s - start_s
        least_s = self._packets * self._packet_s or self._heard * self._unit_s
        most_s = max(least_s, self._spanned * self._unit_s)
        if most_s < LEAST_SHARE * pictures_s or delay_s > MOST_LEAD_S:
            return None
        delay_s *= delay_s > -MOST_LEAD_S
        length_s = min(max(pictures_s, delay_s + least_s), delay_s + most_s)
        return length_s if length_s > 0 else None
