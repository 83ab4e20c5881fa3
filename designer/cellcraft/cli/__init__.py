"""The `cellcraft` command."""

from cellcraft.cli.application import app

__all__ = ["app"]
