"""kidneyseg: kidneys in renal scintigraphy, and kidneys and tumours in CT. See `custom_nets.api`."""

import os

__version__ = "0.3.0"

# No dependency may report usage.
for _switch in ("HF_HUB_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")
