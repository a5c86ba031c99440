"""Loading the model on a worker."""

import logging
from dataclasses import dataclass

from streetgrid.models.catalog import open_model
from streetgrid.models.detector import Detector
from streetgrid.models.devices import choose_device, count_cores, count_gpus
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.schemas.errors import StreetgridError

log = logging.getLogger(__name__)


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
        device, threads = choose_device(self.device, model.supports_cuda), self.threads or count_cores()
        if not self.threads:  # on a cluster, where only the worker knows what `auto` chooses
            log.info("Running %s on %s", self.name, device)
        if device == "cpu":
            return model.load(device, threads)
        return Replicas([open_model(self.name).load(f"cuda:{gpu}", threads) for gpu in range(count_gpus())])
