"""The dead-letter desk, and the bulk actions that operators take at it."""
