"""Periods that lack labels: what can be said without them, which to get, and what a few of them show."""
