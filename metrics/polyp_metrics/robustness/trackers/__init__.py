"""The report's part on trackers: each event of a folder of clips against its control."""
