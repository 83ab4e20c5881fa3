"""Finding what is wrong with a design, and trying the edits that might mend it."""
