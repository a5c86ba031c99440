"""Users' text, made safe to show."""

import unicodedata


def printable(text: str) -> str:
    """A file's name may hold control characters, or bytes that are no text."""
    if text.isprintable():
        return text
    return "".join(ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs") else each for each in text)
