"""The small sliding-window CNN of Tabor et al."""
