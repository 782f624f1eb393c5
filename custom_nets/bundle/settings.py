"""The `initialize` target that configs of formats 1 and 2 name. It migrates the rest of such a config in memory."""

from custom_nets.bundle.config_initialization import initialize_config as initialize

__all__ = ["initialize"]
