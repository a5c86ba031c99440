"""Where and when a video was recorded."""
