"""The manual's pages, and their examples."""

import re
from pathlib import Path

import ferrosql as fs

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_examples(text):
    """Returns the names that a page's Python has defined, and the rows of each of its SQL statements."""
    names, results, session = {}, [], fs.Session()
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, "<example>", "exec"), names)
            continue
        for statement in code.strip().removesuffix(";").split(";\n"):
            results.append(list(session.sql(statement).rows()))
            assert results[-1] or "CREATE" in statement, statement
    return names, results
