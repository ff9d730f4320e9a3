"""Refinement: a score-based search over orders, started from the graph that the tests gave."""
