"""Continuing a text, a token at a time, with any network that scores the next token."""
