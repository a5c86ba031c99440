"""Any object detector that the transformers library can load."""

import hashlib
import threading
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from streetgrid.models.detector import Detector, best_per_box, our_classes
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import STREET_CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit


class HubModel:
    nms = Nms("greedy", iou=0.7)
    classes = STREET_CLASSES
    supports_cuda = True

    def __init__(self, repository: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        origin = f"hf:{repository}"
        try:
            # Loading must not run a stranger's code, which both pickles and remote classes would.
            self.network, loading = AutoModelForObjectDetection.from_pretrained(
                repository, use_safetensors=True, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
            )
            self.processor = AutoImageProcessor.from_pretrained(repository, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            reason = str(error).strip().splitlines()[0]
            raise UsageError(f"cannot load {origin} as an object detector: {reason}") from error
        if missing := sorted(loading["missing_keys"]):
            raise UsageError(f"{origin} is no trained object detector: it lacks weights such as {missing[0]}")
        self.numbers = our_classes(self.network.config.id2label, origin)
        self.fit = _fit_of(self.processor)
        self.fixed_size = None if self.fit.mode == "sides" else (self.fit.width, self.fit.height)

    @property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for value in self.network.state_dict().values():
            digest.update(value.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def load(self, device: str, threads: int) -> Detector:
        torch.set_num_threads(threads)
        return HubDetector(self, device)


class HubDetector:
    def __init__(self, model: HubModel, device: str) -> None:
        self._model, self._device = model, device
        self._network = model.network.eval().to(device, memory_format=torch.channels_last)
        self._turn = threading.Lock()  # one call already uses every core
        self.batch_size = 1 if device == "cpu" else 16
        self.fit = model.fit

    @torch.inference_mode()
    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        processor = self._model.processor
        with self._turn:
            images = torch.tensor(frames, device=self._device).permute(0, 3, 1, 2)
            inputs = processor(images=list(images), do_resize=False, return_tensors="pt")
            output = self._network(**inputs.to(self._device))
            # Boxes are shares of the picture that the network saw, with whatever the processor padded it with.
            seen = inputs["pixel_values"].shape[-2:]
            results = processor.post_process_object_detection(output, threshold=0.0, target_sizes=[seen] * len(frames))
        columns = ([result[name].cpu().numpy() for name in ("boxes", "scores", "labels")] for result in results)
        found = (Detections.of(boxes, scores, self._model.numbers[labels]) for boxes, scores, labels in columns)
        return [best_per_box(each[(each.classes >= 0) & (each.scores >= min_score)]) for each in found]


def _fit_of(processor: Any) -> Fit:
    """The processor's own rule for sizes, which the predictor then applies in its place."""
    size = {name: value for name, value in dict(processor.size).items() if value}
    if "width" in size:
        return Fit("stretch", size["width"], size["height"])
    if "max_width" in size:
        return Fit("within", size["max_width"], size["max_height"])
    if getattr(processor, "do_pad", False) and (padded := getattr(processor, "pad_size", None)):
        return Fit("within", padded["width"], padded["height"])
    return Fit("sides", max(size.values()), min(size.values()))
