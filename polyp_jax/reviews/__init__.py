"""People judge a benchmark: the blinded test of realism (Polyp-E, Table I), and curation. See docs/review.md."""
