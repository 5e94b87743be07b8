import gc
import os
import tempfile

# Tests neither read nor fill the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="t81-tests-")
os.environ["T81_CACHE_DIR"] = _cache.name


def pytest_collection_finish():
    """As the commands do. Compiling makes many objects, and little garbage."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_unconfigure():
    _cache.cleanup()
