"""The peak memory of writing and reading a report, measured in a process of its own."""

import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

from levelshift.report.files import table_file
from levelshift.report.writing.writer import ReportWriter
from tests.report.support import describe, finish, loss, package, publish
from tests.support.catalogue import REPOSITORY

# Not ru_maxrss, which a child inherits from the process that starts it.
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
READ = "import levelshift; overview = levelshift.summarise(reports, html=reports + '/page.html')"


def peak_megabytes(script, reports):
    command = [sys.executable, "-c", f"reports = {str(reports)!r}\n{script}\n{PEAK}"]
    return int(subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout) >> 10


def large_packages():
    """400 MB of text in all."""
    wide = "\U0001f600" * 1020
    for number in range(600):
        yield package(
            f"{number}/{wide}",
            "bad_json",
            message=f"{number}{wide * 16}",
            authors=tuple(f"{author}{wide}" for author in range(64)),
            losses=tuple(loss(f"/{wide}", f"{number}{row}{wide * 16}") for row in range(5)),
        )


def write_large_packages(reports):
    publish(reports, large_packages())


def test_large_values_are_written_and_read_in_bounded_memory(tmp_path):
    write = "from tests.report.test_memory import *; write_large_packages(reports)"
    check = "assert overview.losses[0].losses == 3000 and overview.problems[0].packages == 600"
    assert peak_megabytes(f"{write}\n{READ}\n{check}", tmp_path) < 250


def test_one_large_batch_is_split_into_bounded_row_groups(tmp_path):
    info = describe(tmp_path)
    writer = ReportWriter(str(tmp_path), info)
    writer.add([package(str(number), authors=("x" * 1024,) * 64) for number in range(200)], [])
    finish(writer, info, 200)
    file = pq.ParquetFile(table_file(tmp_path, "packages", info.run_id))
    assert file.read()["path"].to_pylist() == [str(number) for number in range(200)]
    assert max(file.read_row_group(group).nbytes for group in range(file.num_row_groups)) < 5 << 20


def test_a_report_with_row_groups_as_large_as_0_1_0_wrote_is_converted_in_bounded_memory(tmp_path):
    shutil.copytree(REPOSITORY / "tests/storage/stored/0.1.0/reports", tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("losses/*")
    row = pq.read_table(path)[:1]
    with pq.ParquetWriter(path, row.schema, compression="zstd") as writer:
        # The second group is small on the disk, since its one value is stored once.
        for size, rows in ((31 << 20, 8), (900_000, 250)):
            value = pa.array(["x" * size])
            large = row.set_column(row.schema.get_field_index("old_value"), "old_value", value)
            writer.write_table(pa.concat_tables([large] * rows))
    check = "assert (overview.losses[0].losses, overview.losses[0].example) == (258, 'x' * 80)"
    assert peak_megabytes(f"{READ}\n{check}", tmp_path) < 400  # a few copies of the largest value
