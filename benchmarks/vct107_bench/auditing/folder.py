"""The folder that an audit writes: where it may be, and what `vct107 remove` takes out of it."""

import re
import shutil
from pathlib import Path

from vct107.labels.audit_labels import JSON_FILE
from vct107.store.tombstones import Tombstones
from vct107.utils.console import shell_word
from vct107.utils.errors import InputError
from vct107.utils.files import sweep, write_bytes
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.release_reader import is_workspace
from vct107_bench.utils.outputs import check_file

REPORT_FILE, CACHE = "report.html", "cache"

# The page's template has these marks. Users' text cannot imitate them, since it is escaped.
_OUR_PAGE = b'<meta name="generator" content="vct107 audit">'
_IMAGES = re.compile(rb"<!-- images -->.*?<!-- end of images -->", re.DOTALL)
_WITHOUT_IMAGES = (
    b'<p class="note">Images were removed from the dataset. Audit it again to see the others.</p>'
)
# Backup tools pass over a folder with this file, and `purge` knows the cache by it.
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# This is the cache of vct107 audit.\n"


def check_out(out: Path, data_folder: Path | None) -> None:
    """Refuse a folder that lies in the data, or in which the audit would replace a file of someone else's."""
    if data_folder and out.resolve().is_relative_to(data_folder) and not is_reached_by_remove(out):
        place = (
            data_folder / "results" / "audit" if is_workspace(data_folder) else data_folder.parent / "audit"
        )
        raise InputError(
            f"{out} lies in the data, and an audit never writes there. Name another folder, as in "
            f"--out {shell_word(place)}"
        )
    check_file(out / REPORT_FILE, "an audit's report", lambda content: _OUR_PAGE in content)
    check_file(out / JSON_FILE, "an audit's result", lambda content: content.startswith(b'{\n "verdict": '))
    cache = out / CACHE
    if cache.exists() and not _is_our_cache(cache) and (not cache.is_dir() or any(cache.iterdir())):
        raise InputError(f"{cache} is not an audit's cache. Move it away, or name another --out.")


def open_cache(out: Path) -> Path:
    """Return the cache of a folder that `check_out` has passed."""
    write_bytes(out / CACHE / "CACHEDIR.TAG", _CACHE_TAG)
    return out / CACHE


def is_reached_by_remove(out: Path, workspace: Path | None = None) -> bool:
    """Tell whether a folder is one within the `results` of this workspace, or else of any."""
    results = [parent for parent in out.resolve().parents if parent.name == "results"]
    if workspace:
        return workspace.resolve() / "results" in results
    return any(is_workspace(folder.parent) for folder in results)


def purge(workspace: WorkspaceFolder, tombstones: Tombstones) -> None:
    """Take all images out of the audits in a workspace's results, and delete their caches.

    The figures stay as they were measured.
    """
    for path in sorted(workspace.results.rglob(REPORT_FILE)):
        if _OUR_PAGE in (page := path.read_bytes()):
            sweep(path.parent)
            write_bytes(path, _IMAGES.sub(_WITHOUT_IMAGES, page))
    for cache in [path for path in workspace.results.rglob(CACHE) if _is_our_cache(path)]:
        shutil.rmtree(cache)


def _is_our_cache(cache: Path) -> bool:
    tag = cache / "CACHEDIR.TAG"
    return tag.is_file() and tag.read_bytes() == _CACHE_TAG
