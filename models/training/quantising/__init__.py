"""Turns a trained graph into one with 8-bit convolutions, which a CPU runs in about half the time."""
