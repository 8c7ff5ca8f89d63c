"""The rules of docs/architecture.md."""

import ast
import graphlib
import re
from collections import Counter

from tests.support import ROOT

PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "hwmon").rglob("*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in PATHS.items()}
PAGE = (ROOT / "docs" / "architecture.md").read_text()


def imported(module):
    """Wherever the statement stands: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in PATHS else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_import_points_up():
    rows = re.findall(r"^\| (`.*?`) \|", PAGE.partition("\n## ")[0], re.M)
    depth = {name: row for row, names in enumerate(rows) for name in re.findall(r"\w+", names)}
    depth |= {"": 0, "__main__": 0, "_version": len(rows)}

    def layer(module):
        return depth[f"{module}.".split(".")[1]]

    pairs = [(module, other) for module in PATHS for other in imported(module) if other in PATHS]
    assert len(pairs) > 500 and [pair for pair in pairs if layer(pair[1]) < layer(pair[0])] == []


def test_no_files_import_each_other_in_a_circle():
    graph = {module: set(imported(module)) & PATHS.keys() for module in PATHS}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == PATHS.keys()


def test_no_folder_is_a_heap():
    assert max(Counter(path.parent for path in PATHS.values()).values()) <= 15


def test_few_imports_are_late():
    late = {
        node
        for module, tree in TREES.items()
        if module != "hwmon.pytest_plugin"  # It must load nothing in a project that does not use it.
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "attr", "") == "import_module"
    }
    assert 0 < len(late) <= 30


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    # The public Result is a subclass of the plain one, since its methods need the layers above that.
    assert {name: times for name, times in names.items() if times > 1} == {"Result": 2}


def test_nothing_uses_rich():
    """It is for the tests and the pictures. Loading it would add half to a short run."""
    assert [
        module for module in PATHS if any(name.split(".")[0] == "rich" for name in imported(module))
    ] == []


def test_the_page_names_files_that_exist():
    named = re.findall(r"`((?:\w+/)+\w+\.(?:py|toml))`", PAGE)
    assert (
        named
        and [name for name in named if not any((top / name).exists() for top in (ROOT, ROOT / "hwmon"))] == []
    )
