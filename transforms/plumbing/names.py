"""Disks spell one name in several ways, and add files and folders of their own. This tells those cases apart."""

import unicodedata

_SYSTEM_PREFIXES = (".", "@gmt-")  # all that is hidden, such as `._NAME` and `.zfs`, and Samba's shadow copies
_SYSTEM_NAMES = frozenset(
    {
        *("#recycle", "#snapshot", "@eadir", "@sharebin", "@sharesnap", "@tmp"),  # Synology
        *("@recently-snapshot", "@recycle", "@__thumb", "@transcode", "network recycle bin"),  # QNAP
        *("~snapshot", "~snapsht", "~latest"),  # NetApp and Hitachi
        *("$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"),  # Windows
        *("__macosx", "network trash folder", "temporary items"),  # macOS
        "lost+found",
    }
)
# The bins of Buffalo and of older Windows are plain words, which in another letter case may name a camera.
_EXACT_NAMES = ("trashbox", "RECYCLER", "RECYCLED")


def composed(name: str) -> str:
    """Returns a name with each accent joined to its letter (NFC), which a Mac may store as two characters."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """Returns the same text for all names that a disk may take for one, whatever their letter case and Unicode form."""
    return composed(composed(name).casefold())


def is_system_name(name: str) -> bool:
    """Tells whether a file or folder is hidden, or is a system's own, such as a snapshot, a bin or a thumbnail."""
    return name.lower().startswith(_SYSTEM_PREFIXES) or name.lower() in _SYSTEM_NAMES or name in _EXACT_NAMES


def is_system_path(path: str) -> bool:
    """Tells whether any part of a relative path is hidden, or is a system's own."""
    return any(map(is_system_name, path.split("/")))
