"""What every step needs and none is about: files by URL, progress, and CSV."""
