"""The files that we write and read again: results, manifests and votes, each with a version."""
