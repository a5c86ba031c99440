"""The Beam wrappers. The work itself is in plain functions beside this package."""
