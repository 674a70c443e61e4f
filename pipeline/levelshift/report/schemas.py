"""The report's tables. Columns are only ever added, and `converting.py` gives them to stored reports."""

import orjson
import pyarrow as pa

SCHEMA_VERSION = 4

RUN_COLUMNS = ("run_id", "started_at", "mode", "catalogue", "catalogue_id", "target_gv")
"""Every table has these."""

FREE_TEXT = frozenset(
    {"path", "path_bytes", "title", "authors", "level_id", "level_version", "message", "for_author"}
    | {
        "domain",
        "location",
        "old_value",
        "new_value",
        "document",
        "envelope",
        "file",
        "file_bytes",
        "stamp",
        "sha256",
    }
)
"""The columns whose length a package decides. The writer bounds a row group by their size."""

_TEXT = pa.string()
_INT = pa.int32()
_BIG = pa.int64()
_BOOL = pa.bool_()
_TIME = pa.timestamp("us", tz="UTC")
_PANDAS_TYPES = {
    _TEXT: ("unicode", "object"),
    _INT: ("int32", "Int32"),
    _BIG: ("int64", "Int64"),
    _BOOL: ("bool", "boolean"),
    _TIME: ("datetimetz", "datetime64[us]"),
    pa.float64(): ("float64", "float64"),
    pa.binary(): ("bytes", "object"),
    pa.list_(_TEXT): ("list[unicode]", "object"),
}


def _schema(**own: pa.DataType) -> pa.Schema:
    """A table's schema. Without its metadata, pandas reads a column with nulls as floats or objects."""
    columns = {"run_id": _TEXT, "started_at": _TIME, "mode": _TEXT} | own
    columns |= {name: _TEXT for name in RUN_COLUMNS if name not in columns}
    described = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": _PANDAS_TYPES[kind][0],
            "numpy_type": _PANDAS_TYPES[kind][1],
            "metadata": {"timezone": "UTC"} if kind == _TIME else None,
        }
        for name, kind in columns.items()
    ]
    pandas = {"index_columns": [], "column_indexes": [], "columns": described, "pandas_version": "2.2.0"}
    return pa.schema(columns, metadata={"pandas": orjson.dumps(pandas)})


# In the order of publishing: a run exists once its row of `runs` does.
SCHEMAS: dict[str, pa.Schema] = {
    "packages": _schema(
        path=_TEXT,
        path_bytes=pa.binary(),
        kind=_TEXT,
        container=_TEXT,
        level_id=_TEXT,
        title=_TEXT,
        authors=pa.list_(_TEXT),
        level_version=_TEXT,
        min_generation=_INT,
        min_generation_after=_INT,
        preflight=_TEXT,
        outcome=_TEXT,
        reason=_TEXT,
        message=_TEXT,
        notes=pa.list_(_TEXT),
        bytes_written=_BIG,
        seconds=pa.float64(),
        needs_a_person=_BOOL,
        oldest_gv=_TEXT,
        stamp=_TEXT,
        is_new=_BOOL,
        saved_by=_TEXT,
        problem_since=_TIME,
        for_author=_TEXT,
        size=_BIG,
        checked_in_full=_BOOL,
    ),
    "outcomes": _schema(
        path=_TEXT,
        domain=_TEXT,
        encoding=_TEXT,
        from_generation=_INT,
        to_generation=_INT,
        envelopes=_INT,
        domain_outcome=_TEXT,
        basis=_TEXT,
        generation=_INT,
    ),
    "losses": _schema(
        path=_TEXT,
        domain=_TEXT,
        from_generation=_INT,
        to_generation=_INT,
        kind=_TEXT,
        location=_TEXT,
        old_value=_TEXT,
        new_value=_TEXT,
        applied=_BOOL,
        document=_TEXT,
        envelope=_TEXT,
        count=_BIG,
    ),
    "files": _schema(
        path=_TEXT,
        file=_TEXT,
        file_bytes=pa.binary(),
        action=_TEXT,
        size=_BIG,
        sha256=_TEXT,
    ),
    "generations": _schema(
        domain=_TEXT,
        generation=_INT,
        packages=_BIG,
        envelopes=_BIG,
    ),
    "runs": _schema(
        status=_TEXT,
        exit_code=_INT,
        finished_at=_TIME,
        host=_TEXT,
        catalogue=_TEXT,
        target_generation=_INT,
        target_gv=_TEXT,
        target_sv=_TEXT,
        full_scan=_BOOL,
        deep=_BOOL,
        options=_TEXT,
        tool_version=_TEXT,
        schema_version=_INT,
        packages=_BIG,
        migrations=_TEXT,
        summary=_TEXT,
        deep_changed=_BOOL,
        source=_TEXT,
        safe_to_release=_BOOL,
        verdict=_TEXT,
    ),
}
