"""Settings that keep the memory of a long-running process flat."""

import gc
import os

_GC_THRESHOLDS = (700, 10, 1)
_KERNEL_CACHE_VARIABLES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
_KERNEL_CACHE_CAPACITY = 64


def limit_kernel_caches() -> None:
    """Limit oneDNN's caches, which must happen before PyTorch is imported.

    They hold one kernel for each clip length, and at the default capacity of about 1,000 they fragment the heap.
    """
    for variable in _KERNEL_CACHE_VARIABLES:
        os.environ.setdefault(variable, str(_KERNEL_CACHE_CAPACITY))


def configure_garbage_collection() -> None:
    """Free the uploads of failed requests promptly; their tracebacks keep them in reference cycles.

    The existing objects, mostly those of the models, are frozen so that each collection is cheap.
    """
    gc.freeze()
    gc.collect()
    gc.set_threshold(*_GC_THRESHOLDS)
