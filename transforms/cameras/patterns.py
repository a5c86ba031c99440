"""Times that are read by a strptime pattern of the user's."""

import contextlib
import re
import unicodedata
from datetime import datetime

_DIRECTIVES = {
    "Y": r"\d{4}",
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "p": "[ap]m",
    **dict.fromkeys("bB", "[a-z]{3,9}"),
    "z": r"(?:Z|[-+]\d\d:?\d\d)",
    "%": "%",
}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Finds what a strptime pattern spells. Raises ValueError for a pattern that can't give a whole time."""
    used = re.findall("%(.?)", pattern)
    if unknown := [letter for letter in used if letter not in _DIRECTIVES]:
        raise ValueError(f"%{unknown[0]} is none of {' '.join(f'%{letter}' for letter in _DIRECTIVES)}")
    if repeated := [letter for letter in used if letter != "%" and used.count(letter) > 1]:
        raise ValueError(f"%{repeated[0]} occurs twice")
    if not all(set(letters) & set(used) for letters in ("Yy", "mbBj", "dj", "HI")):
        raise ValueError("it needs a year, a month, a day and an hour, as in %d-%m-%Y_%H%M%S")
    parts = (_DIRECTIVES[part[1]] if part[0] == "%" else re.escape(part) for part in re.findall("%.|[^%]+", pattern))
    return re.compile(rf"(?<!\d){''.join(parts)}(?!\d)", re.IGNORECASE)


def time_by_pattern(path: str, pattern: str) -> datetime | None:
    path, pattern = (unicodedata.normalize("NFKC", each) for each in (path, pattern))  # any kind of space is a space
    name_starts = path.rfind("/")
    matches = list(compile_pattern(pattern).finditer(path))
    for found in [found for found in matches if found.end() > name_starts] or matches[::-1]:
        with contextlib.suppress(ValueError):
            return datetime.strptime(found[0], pattern)
    return None
