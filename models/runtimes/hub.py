"""Any object detector that the transformers library can load."""

import hashlib
import threading

import numpy as np
import torch
import transformers
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from streetgrid.models.detector import Detector, our_classes
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit


class HubModel:
    nms = Nms("greedy", iou=0.7)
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
        self.classes = our_classes(self.network.config.id2label, origin)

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
        # The processor does the final sizing; this only spares it most of a large frame's pixels.
        size = {name: value for name, value in dict(model.processor.size).items() if value}
        side = max(size.values())
        self.fit = Fit("stretch", size["width"], size["height"]) if "width" in size else Fit("within", side, side)

    @torch.inference_mode()
    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        processor = self._model.processor
        with self._turn:
            images = torch.tensor(frames, device=self._device).permute(0, 3, 1, 2)
            output = self._network(**processor(images=list(images), return_tensors="pt").to(self._device))
            results = processor.post_process_object_detection(
                output, threshold=0.0, target_sizes=[frames.shape[1:3]] * len(frames)
            )
        found = []
        for result in results:
            boxes, scores, labels = (result[name].cpu().numpy() for name in ("boxes", "scores", "labels"))
            classes = self._model.classes[labels]
            found.append(Detections.of(boxes, scores, classes)[(classes >= 0) & (scores >= min_score)])
        return found
