"""Traits: nodes that are seen only through their items. ``_traits.py`` puts the steps in order."""
