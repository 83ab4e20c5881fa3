"""Opening, exporting, verifying and comparing files of any kind. `formats` has each kind."""
