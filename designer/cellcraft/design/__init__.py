"""The design: its document, the edits that change it, and what is derived from it."""
