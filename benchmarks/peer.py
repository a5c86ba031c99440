"""Prints the steady FPS of Ultralytics' `predict` with YOLO26n. `speed.py` runs it in the peer's own environment.

    python peer.py VIDEO torch|onnx|openvino FRAMES

The model is built untrained, which changes none of its arithmetic. Exports land in the working folder.
"""

import sys
import time
from itertools import islice
from pathlib import Path

from ultralytics import YOLO

SIZE = (384, 640)
WARM_UP = 20
EXPORTS = {"onnx": "yolo26n.onnx", "openvino": "yolo26n_openvino_model"}

video, runtime, frames = sys.argv[1], sys.argv[2], int(sys.argv[3])
if runtime in EXPORTS and not Path(EXPORTS[runtime]).exists():
    YOLO("yolo26n.yaml").export(format=runtime, imgsz=SIZE)
model = YOLO(EXPORTS.get(runtime, "yolo26n.yaml"), task="detect")
results = model.predict(video, imgsz=SIZE, device="cpu", stream=True, verbose=False)
sum(1 for _ in islice(results, WARM_UP))
started = time.perf_counter()
print(sum(1 for _ in islice(results, frames)) / (time.perf_counter() - started))
