"""File storage: a port, and its implementations."""

from wholecut.errors import Misconfigured
from wholecut.settings import Settings
from wholecut.storage.folder import FolderStorage
from wholecut.storage.port import Storage


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url:
        raise Misconfigured("WHOLECUT_STORAGE_URL: only the embedded store is supported. Unset it.")
    return FolderStorage(settings.data_dir / "files")
