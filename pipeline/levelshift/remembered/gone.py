"""Noticing that many packages have gone since the last full run with `--tolerate known`."""

from collections.abc import Iterable

from levelshift.log import log
from levelshift.report.digests import DigestSet
from levelshift.report.files import table_file
from levelshift.report.parquet import UnreadableReportError, read_groups, rows_of, where
from levelshift.report.revision import Coverage
from levelshift.results import PackageRow
from levelshift.summary import is_alarming_share

_EXAMPLES = 3


class GonePackages:
    """Compares this run's packages with those of `counted_run`, the last full run with `--tolerate known`.

    `current/` would not do for this. Any run by hand renews it, and the night would then miss the loss.
    """

    def __init__(self, reports: str, counted_run: str, coverage: Coverage) -> None:
        self._file = table_file(reports, "packages", counted_run)
        self._coverage = coverage
        self._present = DigestSet()

    def see(self, rows: Iterable[PackageRow]) -> None:
        self._present.update(row.path for row in rows)

    def count_if_alarming(self) -> int:
        """How many have gone, if they are so many that a person must look."""
        columns = ["path", "kind", "notes"]
        gone = 0
        total = 0
        examples: list[str] = []
        try:
            for rows in read_groups(self._file, columns):
                rows = where(rows, self._coverage.wants)
                total += len(rows)
                for row in rows_of(where(rows, lambda path: path not in self._present), columns):
                    if self._coverage.takes_in(*row):
                        gone += 1
                        examples = [*examples, row[0]][:_EXAMPLES]
        except UnreadableReportError as error:
            log.warning("cannot tell whether packages have gone: %s", error)
            return 0
        if not is_alarming_share(gone, total):
            return 0
        message = "%s of the %s packages of the last run are gone, such as %s; is that intended?"
        log.warning(message, f"{gone:,}", f"{total:,}", ", ".join(examples))
        return gone
