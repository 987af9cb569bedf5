"""Every renderer draws every block, and keeps text as text."""

import io
from html.parser import HTMLParser
from typing import get_args

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from oodguard._core.documents import blocks
from oodguard._core.documents.html import to_mail, to_page
from oodguard._core.documents.markdown import to_markdown
from oodguard._core.documents.terminal import print_conclusion, print_sections

HOSTILE = '</p><img src=x onerror="alert(1)"><script>alert(1)</script> ![a](b) | `c` &lt; {{7*7}}'
_PIECES = [*"<>&\"'`*_[]()|#-+=!\\~\n\r\t :.1a", "<b>", "```", "    ", "---", "1. ", "\x00", "<!--"]
texts = st.lists(st.sampled_from(_PIECES), max_size=12).map("".join).filter(str.strip)


def saying(text):
    mark = blocks.Range(0.5, 0.25, 0.75)
    ranges = blocks.Ranges(((mark, None),), (text, text), (text, text))
    numeric = blocks.Table(text, (text, text), ((text, text),), numeric=True, ranges=ranges)
    series = blocks.Series(text, ((0.5, mark),), ((0, 0), (1, 1)))
    every = (
        blocks.Sentence(text),
        blocks.Items((text,)),
        blocks.Facts(((text, text),)),
        blocks.Figures((blocks.Figure(text, 1, 2),)),
        blocks.Table(text, (text, text), ((text, text),)),
        numeric,
        blocks.Folded(text, (numeric,)),
        blocks.Bars(text, (blocks.Bar(text, 0.5, 0.25), blocks.Bar(text, None)), "share"),
        blocks.Chart(text, ((0.5, text),), (series, series)),
        blocks.Examples(text, (text,), (text,), (blocks.Quote(text, text),)),
    )
    assert {type(block) for block in every} == set(get_args(blocks.Block))
    return blocks.Document(
        title=text,
        subject=text,
        headline="Steady",
        grounds=(blocks.Ground(text, text),),
        notes=(text,),
        sections=(blocks.Section("test", text, every, gist=text),),
        footer=text,
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, *(name for name, _ in attrs)))

    def handle_data(self, data):
        self.text += data


def as_commonmark(document):
    return MarkdownIt("js-default", {"html": True}).render(to_markdown(document))


@pytest.mark.parametrize("render", [to_page, to_mail, as_commonmark])
@given(texts)
@example(HOSTILE)
def test_text_never_changes_the_structure(render, text):
    def names(page):
        # A figure's interval, in brackets, is set small.
        return [tag[0] for tag in page.tags if tag[0] != "small"]

    page = Page(render(saying(text)))
    assert names(page) == names(Page(render(saying("word"))))
    assert " ".join(text.replace("\x00", "�").split()) in page.text


def test_markdown_leaves_no_address_or_mention_to_be_linked():
    written = to_markdown(saying("https://a.example www.b.example c@d.example @team"))
    assert not any(piece in written for piece in ("://", "www.", "@d", "@team"))


def test_mail_uses_only_what_mail_clients_keep():
    tags = Page(to_mail(saying(HOSTILE))).tags
    assert not {tag[0] for tag in tags} & {"script", "style", "link", "img", "svg", "iframe"}
    assert not {name for tag in tags for name in tag[1:]} & {"src", "href", "class"}


def test_text_does_not_drive_the_terminal():
    out, document = Console(file=io.StringIO(), markup=False), saying("\x1b[2J[red]\r\x9b")
    print_conclusion(out, document)
    print_sections(out, document)
    assert "[red]" in out.file.getvalue()
    assert not set(out.file.getvalue()) & set("\x1b\r\x9b")
