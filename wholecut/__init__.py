"""What the Wholecut services share."""
