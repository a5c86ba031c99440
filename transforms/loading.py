"""Loading the model on a worker."""

from dataclasses import dataclass

from streetgrid.models.catalog import open_model
from streetgrid.models.detector import Detector
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.schemas.errors import StreetgridError


@dataclass(frozen=True)
class ModelLoader:
    name: str
    digest: str
    device: str
    threads: int | None  # None for all of the worker's cores

    def __call__(self) -> Detector:
        model = open_model(self.name)
        if model.digest != self.digest:
            raise StreetgridError(f"a worker has other weights for the model {self.name} than the job was started with")
        return model.load(choose_device(self.device, model.supports_cuda), self.threads or count_cores())
