"""The engines behind the `Detector` interface."""
