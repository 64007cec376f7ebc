"""The report's section on detectors. See docs/detectors.md."""
