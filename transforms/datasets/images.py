"""Finding the images that labels name, in the places where the usual layouts keep them."""

import io
import posixpath
import re
import warnings
from collections.abc import Sequence
from functools import cache

from PIL import ExifTags, Image

from streetgrid.schemas.video import MAX_PIXELS, PAST_THE_LIMIT
from streetgrid.transforms.datasets.sets import LabelError
from streetgrid.transforms.plumbing import storage

IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
IMAGE_FOLDERS = ("images", "jpegimages", "image_2", "imagespositivenegative", "img1", "img", "data", "sequences")
_NUMBERED = re.compile(r"(?:img|frame_)?(\d{5,9})")


def stem(url: str) -> str:
    return posixpath.splitext(posixpath.basename(url))[0]


def upright_size(url: str, content: bytes) -> tuple[int, int]:
    """From the header alone. Refuses a picture that is past the limit."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise LabelError(url, None, f"the picture is {PAST_THE_LIMIT}") from error
    except OSError as error:
        raise LabelError(url, None, "it is not an image that can be read") from error
    if image.width * image.height > MAX_PIXELS:
        raise LabelError(url, None, f"{image.width}x{image.height} is {PAST_THE_LIMIT}")
    on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    return (image.height, image.width) if on_its_side else (image.width, image.height)


class ImageFinder:
    def __init__(self, origin: str, folder: str | None) -> None:
        self._origin = origin
        self._listing = cache(storage.entries)
        self._images_in = cache(self._list_images)
        self._folders = [folder] if folder else self._usual_folders()

    def find(self, name: str) -> str | None:
        """The image of that name or, failing that, of that stem, in any letter case."""
        subfolder = posixpath.dirname(name)
        inside = [f"{folder}/{subfolder}" for folder in self._folders] if subfolder and ".." not in subfolder else []
        for folder in (*inside, *self._folders):
            images = self._images_in(folder)
            if url := images.get(posixpath.basename(name).lower()) or images.get(stem(name).lower()):
                return url
        return None

    def neighbours(self, stems: Sequence[str]) -> list[str]:
        """All images of the first folder that holds one of these."""
        for folder in self._folders:
            images = self._images_in(folder)
            if any(name.lower() in images for name in stems):
                return sorted(set(images.values()))
        return []

    def numbered(self, first: int | None) -> dict[int, str]:
        """The images of a sequence, by frame. Unless `first` says, CVAT's count from 0 and others from 1."""
        for folder in self._folders:
            named = {found: url for key, url in self._images_in(folder).items() if (found := _NUMBERED.fullmatch(key))}
            if named:
                from_zero = any(found[0].startswith("frame_") or not int(found[1]) for found in named)
                return {
                    int(found[1]) - (int(not from_zero) if first is None else first): url
                    for found, url in named.items()
                }
        return {}

    def size(self, url: str) -> tuple[int, int]:
        return upright_size(url, storage.read(url))

    def _list_images(self, folder: str) -> dict[str, str]:
        names = [name for name in self._listing(folder) if name.lower().endswith(IMAGE_EXTENSIONS) and name[0] != "."]
        return {key.lower(): f"{folder}/{name}" for name in names for key in (stem(name), name)}

    def _usual_folders(self) -> list[str]:
        here = self._origin if storage.is_folder(self._origin) else posixpath.dirname(self._origin)
        above = posixpath.dirname(here)
        # instances_val2017.json names the folder val2017, and MVI_20011.xml the folder MVI_20011.
        wanted = (stem(self._origin).lower(), stem(self._origin).lower().rpartition("_")[2], *IMAGE_FOLDERS)

        def inside(parent: str) -> list[str]:
            held = {name.lower(): name for name, entry in self._listing(parent).items() if entry["type"] == "directory"}
            return [f"{parent}/{held[name]}" for name in wanted if name in held]

        mirrored = re.sub(r"(.*)/labels(?=/|$)", r"\1/images", here)
        folders = [mirrored, here, *inside(here), *inside(above)]
        deeper = [inner for folder in folders[2:] for inner in inside(folder)]
        return list(dict.fromkeys([*folders, *deeper, above, f"{posixpath.dirname(above)}/images"]))
