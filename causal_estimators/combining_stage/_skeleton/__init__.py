"""The adjacency stage: which tests are run, in what order, and which edges they remove."""
