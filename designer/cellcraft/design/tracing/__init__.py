"""From code to a design, by watching it run on tensors that have only shapes."""
