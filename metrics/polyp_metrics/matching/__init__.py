"""Which true and predicted objects overlap, and which of them are matched."""
