"""The second stage works on windows: an hour of one camera, with a margin of its neighbours."""
