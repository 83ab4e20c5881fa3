collect_ignore = ["on_device"]
"""Those need a card or the simulator from the start of the process. Name the folder to run them."""
