"""Tables with known graphs. They share no code with the package, so they can judge it."""
