import re
import runpy
import shlex

import pytest
import typer

from oodguard._cli.main import cli
from oodguard._core.settings.settings import load_settings
from tests.docs.pages import PAGES, ROOT, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert page.read_text() == text, "run `make docs`"


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in _anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_example_settings_load(home):
    home.mkdir()
    examples = [block for page in PAGES for _, block in blocks(page, "toml")]
    for example in (each for each in examples if "[project" not in each):
        (home / "oodguard.toml").write_text(example)
        assert load_settings().home == home


@each_page
def test_example_commands_and_their_flags_exist(page):
    for line in re.findall(r"(?:^|`|\$ )oodguard ([a-z][^`\n#|;>]*)", _code_of(page), re.MULTILINE):
        command, words = typer.main.get_command(cli), shlex.split(line.rstrip(" \\"))
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {flag for each in command.params for flag in each.opts + each.secondary_opts}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= known | {"--help"}, line


def _code_of(page):
    inline = re.findall(r"`oodguard [^`\n]*`", page.read_text())
    return "\n".join([text for _, text in blocks(page, "sh")] + inline)


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
