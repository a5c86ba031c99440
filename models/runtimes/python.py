"""A user's own detector, named `py:MODULE:NAME`: a callable that returns an object with `detect`."""

import hashlib
import inspect
import os
import pkgutil
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from streetgrid.models.detector import Detector
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import CLASSES, ClassList
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.fit import Fit

DEFAULT_FIT, DEFAULT_BATCH_SIZE = Fit("long", 640, 640), 8


class PythonModel:
    nms = Nms()
    supports_cuda = False  # it may use a GPU by itself
    fixed_size = None

    def __init__(self, target: str) -> None:
        self.name = f"py:{target}"
        if os.getcwd() not in sys.path:  # as `python -m` has it, but last, so that no file there shadows a library
            sys.path.append(os.getcwd())
        try:
            make = pkgutil.resolve_name(target)
            self.detector: Any = make()
            self.classes = ClassList.of(getattr(self.detector, "classes", CLASSES))
        except Exception as error:
            raise UsageError(f"cannot load the model {self.name}: {type(error).__name__}: {error}") from error
        if not callable(getattr(self.detector, "detect", None)):
            raise UsageError(f"{self.name} gives a {type(self.detector).__name__}, which has no method `detect`")
        source = getattr(inspect.getmodule(make), "__file__", None)
        self.digest = hashlib.sha256(target.encode() + (Path(source).read_bytes() if source else b"")).hexdigest()

    def load(self, device: str, threads: int) -> Detector:
        return PythonDetector(self)


class PythonDetector:
    """Calls the user's detector from one thread at a time, and checks what it returns."""

    def __init__(self, model: PythonModel) -> None:
        self._model, self._turn = model, threading.Lock()
        self.fit: Fit = getattr(model.detector, "fit", DEFAULT_FIT)
        self.batch_size: int = getattr(model.detector, "batch_size", DEFAULT_BATCH_SIZE)
        if not isinstance(self.fit, Fit):  # such as a method that trains
            self.fit = DEFAULT_FIT

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        with self._turn:
            found = list(self._model.detector.detect(frames, min_score))
        name, classes = self._model.name, self._model.classes
        if len(found) != len(frames) or not all(isinstance(each, Detections) for each in found):
            raise StreetgridError(f"{name} must return one Detections for each frame")
        if strays := {number for each in found for number in each.classes.tolist()} - classes.numbers:
            raise StreetgridError(f"{name} gave the class number {min(strays)}, but has {len(classes)} classes")
        return [each[each.scores >= min_score] for each in found]
