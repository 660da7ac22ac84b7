"""Finding a MovieLens data set by name: under RECSYS_DATA, in the cache, or at GroupLens."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from recsys.errors import InputError
from recsys.io.text import first_existing
from recsys.progress import quiet

URL = "https://files.grouplens.org/datasets/movielens/{name}.zip"
CHECKSUMS = {
    "ml-100k": "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "md5:ce571fd55effeba0271552578f2648bd",
    "ml-20m": "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "md5:d472be332d4daa821edc399621853b57",
    "ml-latest-small": "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}
_UNZIPPED_NAMES = {"ml-10m": "ml-10M100K"}  # where the folder in a zip is not named after it
_TIMEOUT = 10  # seconds of silence


def find_local(name: str) -> Path | None:
    """Return the folder or zip of that name under RECSYS_DATA, if there is one."""
    root = os.environ.get("RECSYS_DATA")
    if not root:
        return None
    return first_existing(Path(root).expanduser(), (name, f"{name}.zip", _UNZIPPED_NAMES.get(name, name)))


def download(name: str) -> Path:
    """Return the zip in the cache, after fetching and checking it if need be. A failure leaves nothing there."""
    import pooch

    cache = Path(os.environ.get("RECSYS_CACHE") or pooch.os_cache("recsys"))
    cached = cache / f"{name}.zip"
    if cached.exists():
        return cached

    url = URL.format(name=name)
    print(f"Downloading {name} from {url}; GroupLens's terms of use are in its README.", file=sys.stderr)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT)
    try:
        with quiet(pooch.get_logger()):
            return Path(pooch.retrieve(url, CHECKSUMS[name], fname=cached.name, path=cache, downloader=downloader))
    except (OSError, ValueError) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else "its checksum is not the known one"
        raise InputError(
            f"could not download {name} ({reason}). Get {url} by hand, then give the zip's path "
            f"instead of the name, or set RECSYS_DATA to the folder that holds {name}.zip"
        ) from None
