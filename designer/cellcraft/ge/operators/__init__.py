"""GE's operators, a file for each family. Importing this package declares them all.

Names, ports, attributes and defaults are those of GE's prototypes. What TensorFlow or Caffe has and
GE's common set lacks is declared in the same manner, under that framework's name for it.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
