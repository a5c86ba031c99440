"""An output: its observations, its catalog of videos, and the tables that are published from them."""
