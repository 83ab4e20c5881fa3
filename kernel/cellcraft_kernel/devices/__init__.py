"""What runs a graph: each device compiles it to a Plan."""
