"""Another framework's network as modules, members and calls, and from there to a design."""
