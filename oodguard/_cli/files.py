"""Reading and writing the files that a command's options name, with errors that a user can mend."""

from pathlib import Path

from oodguard._trace.errors import InputError

_LONGEST_TEXT = 2**20


def read_text(path: Path | None) -> str | None:
    """A small UTF-8 file, without the newline that editors add at the end."""
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_TEXT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"{path} has over {_LONGEST_TEXT:,} characters. Is it the right file?")
    return text.removesuffix("\n")


def check_writable(path: Path) -> None:
    """Call it before long or costly work, so that a mistyped path does not waste the result."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


def write_text(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
