"""From stored detections to tracks."""
