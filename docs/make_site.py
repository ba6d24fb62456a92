"""An mdBook preprocessor that lets one set of pages work both in the repository and on the site.

The README becomes the front page, and a notebook an ordinary page. Each source file or folder that a page links to
gets a page of its own. A link that leads nowhere is left alone, for the link checker to find.
"""

import json
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PICTURES = {".png", ".svg", ".jpg"}
# mdBook cannot colour Rhai, but JavaScript has the same comments and strings, and most of its keywords.
LANGUAGES = {"rhai": "javascript", "rs": "rust,ignore", "py": "python", "geojson": "json"}
# Code is matched too, so that nothing in it is taken for a link.
CODE_OR_LINK = re.compile(
    r"^```(?P<language>\w*)[^\n]*(?P<code>\n.*?^```)|`[^`\n]+`|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)]*)?\)",
    re.MULTILINE | re.DOTALL,
)


def place_of(file):
    """Where a file of the repository lies in the book."""
    if file == ROOT / "README.md":
        return Path("index.md")
    if file.is_relative_to(DOCS) and file.suffix in PICTURES:
        return file.relative_to(DOCS)
    if file.is_relative_to(DOCS) and file.suffix in (".md", ".ipynb"):
        return file.relative_to(DOCS).with_suffix(".md")
    # mdBook would rename a README, and the links to it would lead nowhere.
    return Path("files", f"{file.relative_to(ROOT)}.md".replace("README.md", "about"))


def text_of_cell(cell):
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        return source
    printed = "".join(line for it in cell["outputs"] for line in it.get("text") or it["data"].get("text/plain", []))
    language = "rhai" if source.startswith("%%rhain") else "python"
    return f"```{language}\n{source}\n```" + (f"\n\n```text\n{printed.rstrip()}\n```" if printed else "")


def text_of(file):
    title = f"# {file.relative_to(ROOT)}\n\n"
    if file.is_dir():
        # What an example has made by running is no part of it.
        names = sorted(it.name for it in file.iterdir() if it.name not in ("data", "__pycache__"))
        return title + "".join(f"- [{name}]({name})\n" for name in names)
    if file.suffix == ".md":
        return file.read_text()
    if file.suffix == ".ipynb":
        cells = map(text_of_cell, json.loads(file.read_text())["cells"])
        return "\n\n".join([*cells, f'<a href="{file.name}" download>Download this notebook</a>'])
    return f"{title}```{file.suffix[1:] or 'text'}\n{file.read_text()}```\n"


def page_of(file, linked):
    """The text of a file's page. The files that it links to are added to `linked`."""

    def for_the_site(found):
        if found["code"]:
            return f"```{LANGUAGES.get(found['language'], found['language'])}{found['code']}"
        if not found["path"]:
            return found[0]
        target = ((file if file.is_dir() else file.parent) / found["path"]).resolve()
        if not (target.exists() and target.is_relative_to(ROOT)):
            return found[0]
        linked.add(target)
        return f"]({os.path.relpath(place_of(target), place_of(file).parent)}{found['anchor'] or ''})"

    return CODE_OR_LINK.sub(for_the_site, text_of(file))


def chapters_in(items):
    for chapter in (item["Chapter"] for item in items if "Chapter" in item):
        yield chapter
        yield from chapters_in(chapter["sub_items"])


def new_chapter(name, place, content, number, children=()):
    fields = {"name": name, "path": str(place), "source_path": str(place), "content": content, "number": number}
    return {"Chapter": fields | {"sub_items": list(children), "parent_names": []}}


def adapt(book):
    listed = set()
    linked = set()
    for chapter in chapters_in(book["items"]):
        file = (DOCS / chapter["path"]).resolve()
        listed.add(file)
        chapter["content"] = page_of(file, linked)
        chapter["path"] = chapter["source_path"] = str(place_of(file))

    pages = {}
    while waiting := [file for file in linked - listed - pages.keys() if place_of(file).parts[0] == "files"]:
        pages |= {file: page_of(file, linked) for file in waiting}
    names = {file: str(file.relative_to(ROOT)) for file in sorted(pages)}
    # The sidebar nests chapters by the length of their numbers, which it does not show.
    children = [new_chapter(name, place_of(file), pages[file], [0, 0]) for file, name in names.items()]
    links = "".join(f"- [{name}]({place_of(file)})\n" for file, name in names.items())
    title = "Examples and source files"
    book["items"].append(new_chapter(title, "files.md", f"# {title}\n\n{links}", [0], children))
    return book


if __name__ == "__main__" and sys.argv[1:2] != ["supports"]:
    _, given = json.load(sys.stdin)
    json.dump(adapt(given), sys.stdout)
