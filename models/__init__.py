"""Detectors, NMS, training and the shipped weights. Needs no Beam, PyAV or DuckDB."""
