"""The keys of parser options and build options. Each is also accepted as plain text."""

SOC_VERSION = "soc_version"
INPUT_SHAPE = "input_shape"
OUT_NODES = "out_nodes"
OUTPUT_TYPE = "output_type"
PRECISION_MODE = "precision_mode"
DYNAMIC_BATCH_SIZE = "dynamic_batch_size"
