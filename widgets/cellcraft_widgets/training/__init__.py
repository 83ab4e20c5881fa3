"""The Data, Training, Inside and Runs tabs."""
