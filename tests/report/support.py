"""Reports written without a run, for rows and moments that are hard to get from one."""

from datetime import UTC, datetime

import msgspec

from levelshift.report.files import run_ids
from levelshift.report.writing.writer import ReportWriter
from levelshift.results import Container, Kind, Loss, LossKind, Outcome, PackageRow
from levelshift.run_ids import new_run_id
from levelshift.summary import Mode, RunInfo, RunStatus, Summary
from tests.support.catalogue import REPOSITORY

QUERIES = REPOSITORY / "jobs/queries"


def loss(location, old_value="1", count=1):
    return Loss("Level", 0, 1, LossKind.DROPPED, location, old_value, None, applied=True, count=count)


def package(path, reason=None, **columns):
    defaults = dict.fromkeys(field.name for field in msgspec.structs.fields(PackageRow) if field.required)
    defaults |= {"kind": Kind.LEVEL, "container": Container.FOLDER, "notes": (), "domains": ()}
    outcome = Outcome.DAMAGED if reason else Outcome.CURRENT
    return PackageRow(**defaults | {"path": path, "outcome": outcome, "reason": reason} | columns)


def describe(reports, **info):
    info = {"started_at": datetime.now(UTC), "mode": Mode.UPGRADE, "catalogue": "/levels"} | info
    return RunInfo(run_id=new_run_id(info["started_at"], run_ids(str(reports))), **info)


def finish(writer, info, packages=0, full_scan=True):
    summary = Summary(
        run_id=info.run_id,
        mode=info.mode,
        status=RunStatus.FINISHED,
        exit_code=0,
        error=None,
        catalogue=info.catalogue,
        target=None,
        reports="reports",
        seconds=0.0,
        packages=packages,
        counts={},
        partitions={},
        domains=(),
        losses=0,
        locked_out={},
        needs_a_person=0,
        tolerated=0,
        problems=(),
        warnings=(),
    )
    writer.publish(summary, info.started_at, full_scan=full_scan)


def publish(reports, results=(), full_scan=True, **described):
    info = describe(reports, **described)
    writer = ReportWriter(str(reports), info)
    packages = 0
    for result in results:
        writer.add([result], result.files)
        packages += 1
    finish(writer, info, packages, full_scan)
    return info.run_id


def query(catalogue, name, **variables):
    return queries(catalogue, [name], **variables)[name]


def queries(catalogue, names, **variables):
    import duckdb  # not above, where it would count in the tests of memory

    with duckdb.connect() as database:
        for variable, value in {"reports": str(catalogue.reports), **variables}.items():
            database.execute(f"SET VARIABLE {variable} = ?", [value])
        database.execute((QUERIES / "views.sql").read_text())
        return {name: database.execute((QUERIES / f"{name}.sql").read_text()).df() for name in names}


def rows(frame, *columns):
    return [tuple(row) for row in frame[list(columns)].astype(object).where(frame.notna(), None).values]
