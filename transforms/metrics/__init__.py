"""Feeding `models.evaluation`: from an output, from labelled pictures, or from predictions made elsewhere."""
