"""Faster model loading for the command line, which owns its process. Imports dominate a short command's time."""

import gc
import importlib
import sys
import threading

from custom_nets.malloc_tuning import retain_freed_memory

UNUSED_PACKAGES = {
    "huggingface_hub",
    "httpx",
    "ignite",
    "itk",
    "matplotlib",
    "mlflow",
    "onnx",
    "pandas",
    "scipy.optimize",
    "scipy.signal",
    "skimage",
    "sklearn",
    "tensorboard",
    "tifffile",
    "torchvision",
    "trimesh",
}
"""Optional for MONAI, which imports them if it can. Running a network needs none."""


class UnusedImportBlocker:
    """From one thread alone, as another may need them meanwhile."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()

    def find_spec(self, name: str, *_: object) -> None:
        if name in UNUSED_PACKAGES and threading.current_thread() is self.thread:
            raise ModuleNotFoundError(name, name=name)


def import_monai_without_extras() -> None:
    if "monai" in sys.modules:
        return
    retain_freed_memory()
    sys.meta_path = [
        hiding := UnusedImportBlocker(),
        *sys.meta_path,
    ]  # A new list: another thread may be reading the old.
    gc.disable()
    try:
        importlib.import_module("custom_nets.transforms")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hiding]
        gc.freeze()  # Else the collector walks all that was imported, again and again.
        gc.enable()
