"""Publishes the outbox's rows to the topic."""
