"""How a column depends on others: counts, regressions, and the families fitted with them."""
