"""Checks the promises against the database and storage. It alone reads every service's rows, and writes none."""
