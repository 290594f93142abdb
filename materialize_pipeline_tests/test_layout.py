"""The rules of docs/architecture.md: import order, and one owner for each dependency."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import materialize_pipeline

PACKAGE_DIRECTORY = Path(materialize_pipeline.__file__).parent
LAYERS = [
    *("__main__", "cli", "pipeline", "definitions", "orchestration", "report", "analytics", "backup"),
    *("steps", "planning"),
    *("corrections", "sources", "stores", "categorize", "effort", "graph", "identity", "warehouse", "postgres"),
    *("cache", "embedded", "settings", "home", "progress", "retry_after", "domain", "text", "errors", "__init__"),
]


def parse_modules(directory):
    """Return each module's syntax tree, by its dotted name within `directory`."""
    return {
        ".".join(file.relative_to(directory).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            file.read_text()
        )
        for file in directory.rglob("*.py")
    }


MODULES = parse_modules(PACKAGE_DIRECTORY)


def iter_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def list_imported_modules(tree):
    prefix = "materialize_pipeline."
    names = [name.removeprefix(prefix) for name in iter_imports(tree) if name.startswith(prefix)]
    return {name if name in MODULES else name.rpartition(".")[0] for name in names}


def get_layer(module):
    return module.partition(".")[0]


def find_importers(pattern):
    return {module for module, tree in MODULES.items() if any(re.match(pattern, name) for name in iter_imports(tree))}


def test_imports_point_down():
    edges = {(module, imported) for module, tree in MODULES.items() for imported in list_imported_modules(tree)}
    assert {edge for edge in edges if LAYERS.index(get_layer(edge[1])) < LAYERS.index(get_layer(edge[0]))} == set()
    assert {get_layer(imported) for module, imported in edges if get_layer(module) == "cache"} == {"cache"}


def test_imports_have_no_cycle():
    sorter = graphlib.TopologicalSorter({module: list_imported_modules(tree) for module, tree in MODULES.items()})
    assert len(list(sorter.static_order())) == len(MODULES)


def test_only_orchestration_imports_dagster_and_only_instance_its_internals():
    assert set(map(get_layer, find_importers("dagster"))) == {"orchestration"}
    assert {module.rpartition(".")[0] for module in find_importers(r"dagster\w*\._")} == {"orchestration.instance"}


def test_sql_is_only_in_the_packages_that_own_a_store():
    pattern = re.compile(r"\b(SELECT\s|INSERT INTO|DELETE FROM|UPDATE \S+ SET|ALTER TABLE|pg_\w*advisory)")
    owners = set()
    for module, tree in MODULES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
        if any(isinstance(value, str) and pattern.search(value) for value in constants):
            owners.add("orchestration.instance" if module.startswith("orchestration.instance") else get_layer(module))
    assert owners == {"warehouse", "postgres", "cache", "orchestration.instance"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("os.environ", {"settings"}), ("os.getenv", set()), ("os.getcwd", set()), ("Path.cwd", {"settings", "pipeline"})],
)
def test_only_the_edge_reads_the_environment_and_the_working_directory(expression, expected):
    assert {module for module, tree in MODULES.items() if expression in ast.unparse(tree)} == expected


def test_no_test_module_imports_another():
    imports = {name for tree in parse_modules(Path(__file__).parent).values() for name in iter_imports(tree)}
    own_imports = {name for name in imports if name.startswith("materialize_pipeline_tests.")}
    assert "materialize_pipeline_tests.support.polling.wait_until" in own_imports
    assert {name for name in own_imports if re.search(r"\.(test_|conftest)", name)} == set()


def test_help_loads_no_store_and_no_framework():
    command = [sys.executable, "-X", "importtime", "-m", "materialize_pipeline", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded_modules
    assert loaded_modules.isdisjoint(
        {"dagster", "openai", "psycopg", "sqlalchemy", "clickhouse_connect", "numpy", "rich"}
    )
