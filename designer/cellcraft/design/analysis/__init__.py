"""What follows from a document: shapes, wires, problems, and the Cells that run it."""
