"""Sessions: a network, the plans compiled for it, and its inputs and outputs by name."""
