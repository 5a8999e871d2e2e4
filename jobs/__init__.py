"""One module for each step, and the command line."""
