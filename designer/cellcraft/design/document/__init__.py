"""What a design is made of, its limits, and its form as JSON."""
