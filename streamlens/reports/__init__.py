"""Run a notebook, export it, run many."""
