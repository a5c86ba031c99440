"""Pictures and video to check results by."""
