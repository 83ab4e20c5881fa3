"""Training a design: the Trainer with its pauses, edits and diagnoses; its runs; and sweeps."""
