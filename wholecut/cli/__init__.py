"""The `wholecut` command. A command imports what it needs when it runs, which keeps `--help` quick."""
