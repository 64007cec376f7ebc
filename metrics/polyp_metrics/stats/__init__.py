"""Scores, their intervals and paired tests, and the tables that show them."""
