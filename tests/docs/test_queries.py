"""The manual's queries, as written. DuckDB and pandas must agree with each other, and with what happened."""

import duckdb
import pandas as pd

from tests.support.catalogue import code_blocks
from tests.support.files import BROKEN, level_files, scaffold_files


def rows_of(frame):
    texts = (
        frame.astype(object)
        .where(frame.notna(), None)
        .map(lambda value: str(value).removesuffix(" 00:00:00"))
    )
    return sorted(tuple(text.removesuffix(".0") for text in row) for row in texts.values)


def test_the_usual_questions_after_a_release_a_slip_and_a_move(catalogue, monkeypatch):
    night = {"tolerate": "known", "deep_changed": True}
    for name, files in {"a": None, "wreck": BROKEN, "beta": level_files("typical.g3.json")}.items():
        catalogue.add(name, files)
    catalogue.upgrade(to="1.2.0", **night)
    catalogue.add("lossy", scaffold_files())
    catalogue.upgrade(dry_run=True, **night)
    catalogue.upgrade(**night)
    catalogue.root = catalogue.root.rename(catalogue.base / "moved")
    catalogue.rollback(to="1.2.0")
    catalogue.upgrade(to=None, **night)
    catalogue.add("upload", BROKEN)
    catalogue.upgrade(dry_run=True, **night)

    monkeypatch.chdir(catalogue.base)
    duckdb.sql("SET TimeZone = 'UTC'")
    answers = []
    for sql, python in zip(
        *(code_blocks("docs/queries.md", kind) for kind in ("sql", "python")), strict=True
    ):
        exec(python, scope := {"pd": pd})
        answers.append(duckdb.sql(sql).df())
        assert rows_of(scope["answer"][answers[-1].columns]) == rows_of(answers[-1])
    outcomes, generations, letters, losses, opened, verdict = answers
    metadata = outcomes[outcomes.domain == "LevelMeta"]
    assert metadata.groupby("domain_outcome").packages.sum().to_dict() == {
        "current": 1,
        "migrated": 1,
        "refused": 1,
    }
    assert generations.tail(2)[["generation", "packages"]].values.tolist() == [[2, 2], [3, 1]]
    assert (set(letters.path), losses.losses.sum()) == ({"wreck", "beta"}, 2)
    assert opened[["opens", "packages"]].values.tolist() == [[2, 4]]
    assert list(verdict.safe_to_release) == [False]
    assert duckdb.sql(code_blocks("docs/reference/report.md", "sql")[0]).df().iloc[:, 2].sum() == 4
