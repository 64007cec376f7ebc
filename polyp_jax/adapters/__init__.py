"""Models under test. Each adapter turns one runtime into a function from a frame to a map."""
