"""The orientation stage, as named steps over the marks at the ends of the edges."""
