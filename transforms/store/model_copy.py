"""An output's own copy of its model, which outlasts an upgrade of the shipped weights."""

from streetgrid.models.catalog import files_of, is_path
from streetgrid.models.record import EXPORT_FILE, RECORD_FILE
from streetgrid.transforms.observing.options import model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store.layout import PRIVATE
from streetgrid.transforms.store.manifest import Manifest


def find_model(url: str, kept: Manifest | None, given: storage.Location | None) -> tuple[str, str]:
    """Its name, and where it is. A shipped model's name means the weights that this output began with."""
    name = model_name(given) if given is not None else kept.settings.model if kept else "street"
    if kept and name == kept.settings.model and (given is None or not is_path(name) or not storage.info(name)):
        return name, _copy_of_model(url, kept) or name
    return name, name


def keep_model(url: str, manifest: Manifest, place: str) -> None:
    if not _copy_of_model(url, manifest):
        for name, content in files_of(place).items():
            storage.write(f"{_model_folder(url, manifest)}/{name}", content)


def _model_folder(url: str, manifest: Manifest) -> str:
    return f"{url}/{PRIVATE}/{manifest.generation}/model"


def _copy_of_model(url: str, manifest: Manifest) -> str | None:
    folder = _model_folder(url, manifest)
    if storage.info(f"{folder}/{RECORD_FILE}"):
        return folder
    return f"{folder}/{EXPORT_FILE}" if storage.info(f"{folder}/{EXPORT_FILE}") else None
