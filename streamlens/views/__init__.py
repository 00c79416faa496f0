"""Findings and tables as text, Markdown, JUnit, HTML and charts. Notebooks use `streamlens.views.show`."""
