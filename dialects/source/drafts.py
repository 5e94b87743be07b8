"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafted(path: str | os.PathLike[str]) -> Generator[Path]:
    """An unused name beside `path`. What is made there replaces `path`, or is removed on error."""
    target = Path(os.path.realpath(path))
    # Not `tempfile`, whose files are private to the user whatever the umask says.
    draft = target.with_name(f".t81-{os.urandom(8).hex()}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)
