"""Aggregate Channel Features (Dollár et al. 2014)."""
