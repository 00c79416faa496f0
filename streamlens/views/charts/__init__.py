"""Altair charts in one theme. Each aggregates before it draws, so a flood draws as well as a trickle."""
