"""A design for people to look at: its picture and its summary table."""
