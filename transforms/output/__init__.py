"""The output folder: its tables, and the records that make a run resumable."""
