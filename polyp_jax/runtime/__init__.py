"""Where a command runs: its processes, and the local or remote folders that it writes."""
