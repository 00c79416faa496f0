"""The steps of `load`: recognise each file, keep the lines that matter, parse them, and sort rows into scopes."""
