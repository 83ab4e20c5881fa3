"""What a reader of model files builds a design with, in time proportional to the file's size.

Nodes are wired by the names of tensors, in any order. Constants go inside the nodes that read them,
and the slashes in names become scopes.
"""

from cellcraft.design.importing.graph import (
    CLASSES,
    SCOPE_PATH,
    GraphImport,
    ModelSource,
    input_sizes,
)

__all__ = ["CLASSES", "SCOPE_PATH", "GraphImport", "ModelSource", "input_sizes"]
