"""Measure any classifier against the certified optimum."""
