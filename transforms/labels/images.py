"""Finding the images that labels name, in the places where the usual layouts keep them."""

import io
import posixpath
import re
from collections.abc import Sequence
from functools import cache

from PIL import ExifTags, Image

from streetgrid.transforms import storage
from streetgrid.transforms.labels.sets import LabelError

IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
IMAGE_FOLDERS = ("images", "jpegimages", "image_2", "imagespositivenegative", "img1", "img", "data")


def stem(url: str) -> str:
    return posixpath.splitext(posixpath.basename(url))[0]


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

    def numbered(self) -> list[str]:
        """The frames of a sequence that is stored as images, as MOT and UA-DETRAC are."""
        return self.neighbours(["000001", "img00001", "frame_000000"])

    def size(self, url: str) -> tuple[int, int]:
        """The upright size."""
        try:
            image = Image.open(io.BytesIO(storage.read(url)))
        except (OSError, Image.DecompressionBombError) as error:
            raise LabelError(url, None, "it is not an image that can be read") from error
        on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (image.height, image.width) if on_its_side else (image.width, image.height)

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
