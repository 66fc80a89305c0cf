"""The manual's links resolve, and it names every public function, option and command."""

import argparse
import importlib
import inspect
import re

import pytest

import ferrosql as fs
from ferrosql.cli.arguments import parser
from support.manual import PAGES, ROOT

DOCS = ROOT / "docs"
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
# These come first and by position, or are described once for all calls.
UNLISTED = {"self", "source", "path", "name", "context", "connection", "state", "session", "progress"}
# Only the package makes a Query.
UNLISTED |= {"native", "origin"}


def prose(page):
    return FENCED.sub("", page.read_text())


def links(text):
    return [target.partition("#")[::2] for target in re.findall(r"\]\((?!https?:)([^)]+)\)", text)]


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def code_words(*pages):
    spans = [span for page in pages for span in FENCED.findall(page.read_text()) + re.findall("`[^`]+`", prose(page))]
    return set(re.findall(r"--[\w-]+|\w+", " ".join(spans)))


def options(thing):
    """Its parameters or fields, and its public methods with theirs."""
    found = set()
    for name, member in (vars(thing) if inspect.isclass(thing) else {"__init__": thing}).items():
        if not name.startswith("_"):
            found.add(name)
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            found |= set(inspect.signature(member).parameters)
    return found - UNLISTED


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for path, anchor in links(prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {ROOT / path for path, _ in links(prose(PAGES[0]).partition("## Manual")[2])} >= set(PAGES[1:])


def test_every_public_name_and_option_is_on_the_page_that_the_list_gives():
    listed, missing = set(), {}
    rows = re.findall(r"^\| (?:`(\S+)`: )?(`.*`) \| (.*) \|", prose(DOCS / "python.md").split("\n## ")[0], re.MULTILINE)
    for module, names, pages in rows:
        # A Query's split and preview are described beside what they serve.
        paths = [path for path, _ in links(pages) if path] or ["python.md", "loader.md", "viewer.md"]
        words = code_words(*(DOCS / path for path in paths))
        for name in re.findall(r"\w+", names):
            listed.add(name)
            if lacking := ({name} | options(getattr(importlib.import_module(module or "ferrosql"), name))) - words:
                missing[name] = lacking
    assert missing == {}
    errors = {name for name in code_words(DOCS / "python.md") if name.endswith(("Error", "Warning"))}
    assert set(fs.__all__) - listed - errors == {"__version__"}


def test_every_command_and_its_options_are_described():
    (commands,) = (action.choices for action in parser()._actions if isinstance(action, argparse._SubParsersAction))
    flags = {flag for command in commands.values() for action in command._actions for flag in action.option_strings}
    assert (flags | set(commands)) - code_words(DOCS / "command.md") == {"-h"}
