"""The edits, as functions that change a Draft or refuse with a CellcraftError."""
