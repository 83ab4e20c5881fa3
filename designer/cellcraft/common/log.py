"""`mindspore.log`: the functions of one standard logger."""

import logging

_logger = logging.getLogger("cellcraft")
debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical

__all__ = ["critical", "debug", "error", "info", "warning"]
