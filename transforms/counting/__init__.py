"""From tracks to crossings and visits, and from those to counts."""
