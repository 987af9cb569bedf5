"""The command that tries a judge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oodguard._cli.options import App, FieldMap, Json, Since, Until, log_command, open_workspace
from oodguard._cli.output import note, one_line, out, print_json
from oodguard._cli.target_options import (
    DryRun,
    Fresh,
    KeyEnv,
    MaxTokens,
    Model,
    Target,
    Temperature,
    print_cost,
    say_why_it_stopped,
)
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period, Trace

if TYPE_CHECKING:
    from oodguard._core.settings.judges import JudgeSettings
    from oodguard._evals.judges.asking import Judgement, Subject
    from oodguard._evals.targets.runner import Runner

commands = typer.Typer()

# Each is a paid call, so a command with no limit must stay cheap.
_STORED_BY_DEFAULT = 20


@commands.command("judge")
def try_judge(
    name: Annotated[
        str,
        typer.Argument(
            help="A judge of the settings; task_done, user_frustrated or answer_supported; "
            "or a question to be answered yes or no."
        ),
    ],
    file: Annotated[
        str | None,
        typer.Argument(help="A log, or - for standard input. By default, the app's traces."),
    ] = None,
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--trace", metavar="ID", help="Judge this stored trace. Can be repeated."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100_000,
            help=f"The most to judge. By default a whole file, or the newest {_STORED_BY_DEFAULT}.",
        ),
    ] = None,
    unit: Annotated[
        Literal["call", "session"] | None, typer.Option(help="Judge calls, or whole sessions.")
    ] = None,
    good: Annotated[
        Literal["yes", "no"] | None, typer.Option(help="The answer that means all is well.")
    ] = None,
    field_map: FieldMap = None,
    as_json: Json = False,
    target: Target = None,
    model: Model = None,
    key_env: KeyEnv = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
) -> None:
    """Have a model answer a question about calls or sessions, before you turn that judge on.

    No score is stored. Replies are cached, so running the same command again resumes it.
    """
    from oodguard._evals.judges import trying
    from oodguard._evals.judges.asking import obstacle, question_about
    from oodguard._evals.targets.opening import find_target, open_runner

    if file and (ids or since or until):
        raise InputError("--trace, --since and --until choose stored traces: drop FILE.")
    if field_map and not file:
        raise InputError("--map names the columns of a file. Name the file too.")
    sampling = {"max_tokens": max_tokens, "temperature": temperature}
    with open_workspace() as workspace:
        judge = trying.judge_named(workspace, name, target=target, unit=unit, good=good)
        named = find_target(workspace, judge.target, model=model, key_env=key_env, **sampling)
        subjects: Iterable[Subject]
        if file:
            subjects = trying.file_subjects(workspace, judge, _read(file, field_map), limit)
        else:
            period, most = Period(since, until), limit or _STORED_BY_DEFAULT
            subjects = trying.newest_subjects(workspace, judge, app, ids or (), period, most)
        with open_runner(workspace, named, fresh=fresh) as runner:
            if dry_run:
                calls = [
                    question_about(judge, each).call for each in subjects if not obstacle(each)
                ]
                print_cost(workspace, named, runner.cost(calls), as_json=as_json)
                return
            log_command("judge", app=app, target=named.shown_name, stored_traces=not file)
            _report(trying.judge_all(runner, judge, subjects), judge, runner, as_json=as_json)


def _read(file: str, field_map: list[str] | None) -> Iterator[Trace]:
    from oodguard._cli.files import read_calls

    for number, call in read_calls([file], field_map):
        if isinstance(call, Trace):
            yield replace(call, id=call.id or str(number))


def _report(
    results: Iterable[tuple[Subject, Judgement]],
    judge: JudgeSettings,
    runner: Runner,
    *,
    as_json: bool,
) -> None:
    """Prints each judgement as it comes, then a summary. Raises if the target was of no use."""
    from oodguard._scoring.ratings import says_correct

    answers, problems, labelled = Counter[str](), Counter[str](), Counter[tuple[bool, bool]]()
    for subject, judgement in results:
        _print(subject.calls[-1], judgement, as_json=as_json)
        answers.update(filter(None, [judgement.answer]))
        problems.update(filter(None, [judgement.problem]))
        if judgement.value is not None and (right := says_correct(subject.calls[-1])) is not None:
            labelled[right, judgement.value == judge.bad_value] += 1
    if not (answers or problems or runner.halted):
        raise InputError("There is nothing to judge. Name a file, or choose other stored traces.")
    counts = ", ".join(f"{answers[each]:,} {each}" for each in ("yes", "no", "unknown"))
    note(f"Answers: {counts}. {runner.sent:,} calls went to {runner.shown_name}.")
    for right, kind in ((False, "wrong"), (True, "right")):
        if total := labelled[right, True] + labelled[right, False]:
            note(f"Of {total:,} that the log marks {kind}, it faults {labelled[right, True]:,}.")
    say_why_it_stopped(runner, problems, of_use=bool(answers))


def _print(last: Trace, judgement: Judgement, *, as_json: bool) -> None:
    if as_json:
        said = {name: getattr(judgement, name) for name in ("answer", "reason", "problem")}
        print_json({"id": last.id, "session": last.session, "score": judgement.value} | said)
        return
    out.print(
        f"{one_line(last.id or '', 32)}  {one_line(last.prompt)}", style="bold", soft_wrap=True
    )
    why = one_line(judgement.reason or judgement.problem or "", 400)
    out.print(f"  {judgement.answer or 'no score'}: {why}".rstrip(": "), soft_wrap=True)
