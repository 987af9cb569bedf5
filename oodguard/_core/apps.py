"""Which app is meant."""

from collections.abc import Callable, Iterable

from sqlalchemy import Connection

from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import NotFoundError
from oodguard._trace.records import DEFAULT_APP


def chosen_app(workspace: Workspace, app: str | None) -> str:
    """The one named, else the only one, else the default one."""
    with workspace.database.read() as connection:
        names = [each.name for each in apps.every(connection)]
    chosen = app or (names[0] if len(names) == 1 else DEFAULT_APP)
    if names and chosen not in names:
        problem = f"There is no app '{app}'" if app else "There are several apps"
        raise NotFoundError(f"{problem}. Choose with --app among: {', '.join(names)}.")
    return chosen


def require_app(connection: Connection, app: str) -> None:
    """Raises for an unknown app. The default one passes while nothing at all is stored."""
    names = [each.name for each in apps.every(connection)]
    if app not in names and (names or app != DEFAULT_APP):
        mend = (
            f"Choose with --app among: {', '.join(names)}." if names else "Nothing is stored yet."
        )
        raise NotFoundError(f"There is no app '{app}'. {mend}")


def each_app(names: Iterable[str], step: Callable[[str], int]) -> int:
    """One app's trouble does not hold up the others. It is raised once they have nothing to do."""
    done, problems = 0, []
    for name in names:
        try:
            done += step(name)
        except Exception as error:
            problems.append(error)
    if problems and not done:
        raise problems[0]
    return done
