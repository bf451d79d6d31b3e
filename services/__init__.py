"""The services. Each imports `wholecut`, and never another service."""
