"""The three person detectors of Tabor et al. (2015). docs/people.md describes them."""
