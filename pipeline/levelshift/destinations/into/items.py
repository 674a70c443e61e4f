"""An item of a tree: which files belong to it, and its stamp."""

import marshal
import os
import stat
from collections.abc import Iterable

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from levelshift.catalogue.files import ListedFile
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry


class TreeItem(Struct, frozen=True, gc=False):
    """What is put in place, or removed, as one. It is a file, or a folder with all that is in it."""

    path: str
    only_documents: bool = False
    """Set for a package with other packages inside. The rest of its folder are items of their own."""
    with_library: bool = False
    """Whether those documents are a collection's."""

    def has(self, path: str, is_folder: bool) -> bool:
        """Whether a path at or beneath its own belongs to it."""
        if not self.only_documents or path == self.path:
            return True
        name = os.path.relpath(path, self.path).lower()
        if is_folder:
            return self.with_library and name in LIBRARY
        return name in DOCUMENT_NAMES or (self.with_library and is_library_entry(name))

    def stamp(self, files: Iterable[ListedFile]) -> str:
        """A hash of its files' names and numbers. While that stays, so do their content and their access."""
        numbers: list[tuple[object, ...]] = []
        for file in files:
            status = file.status
            access = (status.st_ctime_ns, status.st_mode, status.st_uid, status.st_gid)
            if not stat.S_ISDIR(status.st_mode):
                numbers.append((file.path, access, status.st_ino, status.st_size, status.st_mtime_ns))
            elif not self.only_documents:  # or the items inside it would change its numbers
                numbers.append((file.path, access))
        # Version 2 gives equal values equal bytes, and is several times as quick as `repr`.
        return xxh3_128_hexdigest(marshal.dumps(sorted(numbers), 2))


def is_named_like_a_document(path: str) -> bool:
    return os.path.basename(path).lower() in DOCUMENT_NAMES
