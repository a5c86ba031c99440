"""The first stage: from a file to the observations of its segments."""
