"""`streetgrid review`: a page on which to draw lines, count, and check the counts against the video."""
