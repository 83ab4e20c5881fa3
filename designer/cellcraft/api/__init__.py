"""`cellcraft.Design`, `export` and `load`, which join the packages below into one interface."""
