"""Faults thrown at real processes, and the promises checked from outside. docs/proofs.md has the results."""
