"""Design neural networks in a notebook."""
