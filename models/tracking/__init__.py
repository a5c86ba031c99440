"""From the boxes of consecutive frames to tracks."""
