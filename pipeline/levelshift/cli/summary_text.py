"""What a run prints: what needs a person, then the counts, the next command, and a gate's verdict.

The caller makes other people's text safe to print.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

from levelshift.cli.problem_text import needing_a_person
from levelshift.cli.tables import count_of, counts_line, paragraphs
from levelshift.results import Container, Note, Outcome
from levelshift.spelling import printable
from levelshift.summary import Mode, RunStatus, Summary

REJECTIONS: dict[Note | Container, str] = {
    Note.WRAPPED: "wrapped in a folder",
    Note.LETTER_CASE: "packed with capitals in a document's name",
    Note.SEVERAL_MEMBERS: "gzipped in pieces",
    Container.TAR_ZST: "packed as tar.zst",
}
_CANARY_PACKAGES = 20
_SIGNALLED = 128
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")


def summary_lines(summary: Summary, arguments: Sequence[str]) -> Iterator[str]:
    """The summary of a run. `arguments` are those that it was given, from which the next command is made."""
    verdict = [summary.verdict] if summary.verdict else []
    return paragraphs(_attention(summary), count_lines(summary), _next_commands(summary, arguments), verdict)


def count_lines(summary: Summary) -> Iterator[str]:
    """What the run was, and what it came to."""
    mode = summary.mode.replace("_", " ").capitalize()
    if summary.mode is Mode.ROLLBACK and summary.dry_run:
        mode = "Dry run of a rollback"
    subject = f"{summary.source} into {summary.catalogue}" if summary.source else summary.catalogue
    target = f" to game version {summary.target_gv}" if summary.target_gv else ""
    took = f" in {summary.seconds:.1f} s" if summary.exit_code is not None else ""
    yield f"{mode} of {subject}{target}, {summary.status}{took}"
    for line in (*_outcomes(summary), *_consequences(summary)):
        yield f"  {line}"


def is_plain_preflight(summary: Summary) -> bool:
    """Whether the partition by metadata is the answer to what the run was asked."""
    return summary.mode is Mode.PREFLIGHT and not (summary.deep or summary.verdict)


def unopenable_lines(summary: Summary) -> Iterator[str]:
    """The packages that need no person, though no version of the game opens them."""
    if causes := summary.opened_by_none:
        listed = ", ".join(
            f"{causes[cause]:,} {words}" for cause, words in REJECTIONS.items() if cause in causes
        )
        yield f"No game version opens {count_of(sum(causes.values()), 'sound package')}: {listed}"


def command_line(arguments: Sequence[str]) -> str:
    """A command of ours, as it can be pasted into a shell."""
    return " ".join(["levelshift", *map(_quoted, arguments)])


def _attention(summary: Summary) -> Iterator[str]:
    if _was_stopped_by_a_signal(summary):
        yield "The run was stopped. What it has done stands, and the same command does the rest."
    elif summary.error:
        yield "The run left work undone. Mend the cause, and run the command again."
    if summary.is_behind:
        yield f"The catalogue is at {summary.catalogue_target}, and no upgrade goes backwards."
    yield from needing_a_person(summary, summary.problems, summary.needs_a_person)
    if summary.exit_code == 0:
        yield "No package needs a person."


def _outcomes(summary: Summary) -> Iterator[str]:
    if is_plain_preflight(summary):
        yield counts_line(summary.packages, summary.partitions, ", by metadata")
    else:
        yield counts_line(summary.packages, summary.counts)
    if summary.tolerated:
        yield f"Tolerated: {count_of(summary.tolerated, 'package')} with a problem"
    yield from unopenable_lines(summary)
    if summary.passed_over:
        more = ", ..." if summary.passed_over > len(summary.passed_over_examples) else ""
        names = ", ".join(summary.passed_over_examples)
        yield f"Passed over, as no live packages: {summary.passed_over:,} ({names}{more})"
    for glob, count in summary.excluded.items():
        yield f"--exclude '{glob}' matched {count_of(count, 'name') if count else 'no package'}"


def _consequences(summary: Summary) -> Iterator[str]:
    has_written = summary.mode is Mode.UPGRADE and Outcome.MIGRATED in summary.counts
    if summary.losses:
        verb = "were" if summary.mode is Mode.UPGRADE else "would be"
        yield f"Values that {verb} dropped or replaced: {summary.losses:,}"
    if summary.locked_out:
        gv, count = max(reversed(summary.locked_out.items()), key=lambda item: item[1])
        packages = count_of(count, "upgraded package" if has_written else "pending package")
        yield f"Game versions up to {gv} {'can' if has_written else 'could'} no longer open {packages}"
    if summary.source and summary.files:
        yield "Files: " + ", ".join(f"{count:,} {action}" for action, count in summary.files.items())
    if summary.moved_target:
        whose = "tree" if summary.source else "catalogue"
        yield f"The {whose}'s target is now {summary.catalogue_target or 'unset'}"
    elif Outcome.RESTORED in summary.counts and summary.catalogue_target:
        yield f"The catalogue's target stays {summary.catalogue_target}, to which each night upgrades"


def _next_commands(summary: Summary, arguments: Sequence[str]) -> Iterator[str]:
    if following := _following_run(summary, arguments):
        overrules_a_gate = summary.safe_to_release is False and summary.dry_run and not summary.is_behind
        label = "To go ahead regardless" if overrules_a_gate else "Next"
        yield f"{label}: {command_line(following)}"
    if summary.reports:
        details = ["report", "--reports", summary.reports, "--run", summary.run_id]
        yield f"{'Details' if following else 'Next'}: {command_line(details)}"
    has_changed = Outcome.MIGRATED in summary.counts or summary.moved_target
    if has_changed and summary.mode is Mode.UPGRADE and not summary.source:
        # Undoing only the run that finished a release would leave its canary's packages too new.
        first = summary.release_since or summary.run_id
        runs = ["--run" if first == summary.run_id else "--since", first]
        yield f"To undo: {command_line(['rollback', summary.catalogue, *runs])}"


def _was_stopped_by_a_signal(summary: Summary) -> bool:
    return (summary.exit_code or 0) > _SIGNALLED


def _following_run(summary: Summary, arguments: Sequence[str]) -> list[str] | None:
    """The arguments of the run that does what this one has left to do, if anything."""
    if _was_stopped_by_a_signal(summary):
        return ["upgrade" if summary.mode is Mode.DRY_RUN else summary.mode, *arguments]
    if summary.is_behind:
        return ["rollback", summary.catalogue, "--to", summary.target_gv or "", "--dry-run"]
    has_only_looked = summary.mode is Mode.PREFLIGHT or summary.dry_run
    if (
        not has_only_looked
        or summary.status is not RunStatus.FINISHED
        or Outcome.PENDING not in summary.counts
    ):
        return None
    if summary.is_tree and not summary.source:
        return None  # an upgrade in place would cut the tree off from its catalogue
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [argument for argument in arguments[:end] if argument not in ("--dry-run", "--check")]
    given = {option.partition("=")[0] for option in arguments[:end]}
    if summary.mode is Mode.PREFLIGHT:
        # A check's config is not made for an upgrade.
        return None if "--config" in given else ["upgrade", *options, "--dry-run", *arguments[end:]]
    if "--dry-run" not in given:  # it came from a config file
        options.append("--no-dry-run")
    if summary.mode is Mode.ROLLBACK:
        return ["rollback", *options, *arguments[end:]]
    if summary.catalogue_target is None and not given & {"--to", "--config"}:
        options += ["--to", "GAME_VERSION"]  # only the operator knows which one is out
    is_release_in_place = summary.catalogue_target not in (None, summary.target) and not summary.source
    if is_release_in_place and not given & {"--limit", "--only"}:
        options += ["--limit", str(_CANARY_PACKAGES)]
    return ["upgrade", *options, *arguments[end:]]


def _quoted(argument: str) -> str:
    text = printable(argument)
    if text == argument and not _ESCAPED_BYTE.search(text):
        return shlex.quote(text)
    return "$'" + text.replace("'", "\\'") + "'"  # inside $'...', the shell turns an escape into its byte
