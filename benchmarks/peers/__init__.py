"""One adapter for each rival. Each imports its rival only when it is called."""
