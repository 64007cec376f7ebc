"""Clips for trackers: animated stills with exact truth, and real videos with faults of the picture."""
