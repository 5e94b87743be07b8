import os
import tempfile

# Tests neither read nor fill the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="t81-tests-")
os.environ["T81_CACHE_DIR"] = _cache.name


def pytest_unconfigure():
    _cache.cleanup()
