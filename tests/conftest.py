import gc
import os
import tempfile

# Tests neither read nor fill the user's cache. Workers inherit this one, and so share their code.
_cache = tempfile.TemporaryDirectory(prefix="t81-tests-")
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["T81_CACHE_DIR"] = _cache.name
# BLAS's idle threads spin, on the cores of the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """As the commands do. Compiling makes many objects, and little garbage."""
    gc.freeze()
    gc.set_threshold(1_000_000)


def pytest_unconfigure():
    _cache.cleanup()
