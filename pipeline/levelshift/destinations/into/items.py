"""An item of a tree: which files belong to it, and its stamp."""

import os
from collections.abc import Iterable

from msgspec import Struct

from levelshift.catalogue.files import ListedFile
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.stamps import stamp_item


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
        """Its stamp, in the source or in the tree, where it has these files."""
        # A folder that has other items inside is left out, since its ctime changes with them.
        return stamp_item(files, with_folders=not self.only_documents)


def is_named_like_a_document(path: str) -> bool:
    return os.path.basename(path).lower() in DOCUMENT_NAMES
