"""The manual's examples run, its links resolve, and it names all that the package offers.

The examples of a page run in order, in one folder and one namespace. A shell example that cannot run here stands under
the line `<!-- not run: REASON -->`.
"""

import csv
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

import flows
from flows import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The commands on these pages are measurements, which take minutes.
MEASURED = ("validation.md", "performance.md")
BLOCK = re.compile(r"^(?P<excuse><!-- not run: [^\n]+ -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(page):
    blocks = [block for block in BLOCK.finditer(text_of(page)) if block["language"] in ("python", "sh", "toml")]
    return [block for block in blocks if block["language"] != "sh" or not (block["excuse"] or page.name in MEASURED)]


def run_command(line):
    words = shlex.split(line, comments=True)
    words = words[1:] if words[0] == "scripts/run" else words
    if words[0] == "flows":
        # In this process, which saves the imports.
        assert not cli.app(words[1:], standalone_mode=False)
    elif words != ["pytest"]:
        subprocess.run(words, check=True, timeout=300)


def check_tutorial_table():
    with Path("out/summary.csv").open(encoding="utf-8") as file:
        rows = {(row["method"], float(row["epsilon"])): row for row in csv.DictReader(file)}
    quoted = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|$", text_of("docs/tutorial.md"), re.M)
    assert quoted
    for method, epsilon, *risks in quoted:
        row = rows[method, float(epsilon)]
        assert row["status"] == "ok"
        assert [float(row["risk"]), float(row["adversarial_risk"])] == pytest.approx(list(map(float, risks)), abs=6e-5)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    for folder in ("scripts", "meshes"):
        Path(folder).symlink_to(ROOT / folder)
    namespace = {}
    for block in examples(page):
        if block["language"] == "python":
            # The blank lines make a traceback give the line of the page.
            padding = "\n" * block.string.count("\n", 0, block.start("code"))
            exec(compile(padding + block["code"], page, "exec"), namespace)
        elif block["language"] == "toml":
            Path("example.toml").write_text(block["code"], encoding="utf-8")
            flows.load_case("example.toml")
        else:
            for line in block["code"].replace("\\\n", " ").splitlines():
                run_command(line)
    if page.name == "tutorial.md":
        check_tutorial_table()


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text_of(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_every_public_name_is_described():
    page = text_of("docs/api.md")
    assert not [name for name in flows.__all__ if not re.search(rf"(`|flows\.){name}\b", page)]


def test_every_option_is_described_under_its_command():
    sections = dict(re.findall(r"^## flows (\w+)\n(.*?)(?=^## )", text_of("docs/commands.md"), re.M | re.S))
    for name, command in typer.main.get_command(cli.app).commands.items():
        options = {option for parameter in command.params for option in parameter.opts if option.startswith("--")}
        assert options <= set(re.findall(r"--[a-z-]+", sections[name])), name


def test_the_layers_are_those_of_the_import_contract():
    layers = tomllib.loads(text_of("pyproject.toml"))["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r"^\| (`\w+`(?:, `\w+`)*) \|", text_of("docs/architecture.md"), re.M)
    assert [set(re.findall(r"\w+", row)) for row in rows] == [set(layer.split(" | ")) for layer in reversed(layers)]
