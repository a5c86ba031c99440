"""From tracks to counts at lines, and to time spent in zones."""
