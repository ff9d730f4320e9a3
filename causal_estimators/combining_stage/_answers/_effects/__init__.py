"""Estimates of effects from rows, given what to adjust for."""
