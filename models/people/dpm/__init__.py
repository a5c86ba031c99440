"""The deformable part model (Felzenszwalb et al. 2010)."""
