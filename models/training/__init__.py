"""Training: examples, augmentation, the loop and the export."""
