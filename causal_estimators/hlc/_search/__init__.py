"""HSHC, which starts in ``_learning.py``."""
