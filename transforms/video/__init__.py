"""Finding, probing, planning and decoding video."""
