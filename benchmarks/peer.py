"""Prints the steady FPS of footage of Ultralytics' `predict` with YOLO26n. It runs in the peer's own environment.

    python peer.py VIDEO torch|onnx|openvino FRAMES STRIDE

The model is built untrained, which changes none of its arithmetic. Exports land in the working folder.
"""

import json
import sys
import time
from itertools import islice
from pathlib import Path

import onnx
import openvino
from ultralytics import YOLO

SIZE = (384, 640)
WARM_UP = 20
EXPORTS = {"onnx": "yolo26n.onnx", "openvino": "yolo26n_openvino_model"}

video, runtime, frames, stride = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
if runtime in EXPORTS and not Path(EXPORTS[runtime]).exists():
    graph = YOLO("yolo26n.yaml").export(format="onnx", imgsz=SIZE)
    if runtime == "openvino":  # by way of ONNX, since their own exporter needs a function that torch has dropped
        openvino.save_model(openvino.convert_model(graph), f"{EXPORTS[runtime]}/yolo26n.xml", compress_to_fp16=False)
        metadata = {entry.key: entry.value for entry in onnx.load(graph).metadata_props}
        Path(EXPORTS[runtime], "metadata.yaml").write_text(json.dumps(metadata))
model = YOLO(EXPORTS.get(runtime, "yolo26n.yaml"), task="detect")
results = model.predict(video, imgsz=SIZE, device="cpu", stream=True, vid_stride=stride, verbose=False)
sum(1 for _ in islice(results, WARM_UP))
started = time.perf_counter()
print(stride * sum(1 for _ in islice(results, frames)) / (time.perf_counter() - started))
