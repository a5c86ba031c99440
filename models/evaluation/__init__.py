"""Scoring detections against labels, in parts that merge to the same result at any sharding."""
