"""What a fitted tree says."""
