"""Media formats and tools that more than one service uses."""
