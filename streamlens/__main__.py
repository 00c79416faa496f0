"""`python -m streamlens`."""

from streamlens.cli import main

main()
