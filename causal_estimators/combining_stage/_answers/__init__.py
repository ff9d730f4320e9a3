"""What a fitted graph says: explanations, effects, likelihoods and the export to pgmpy."""
