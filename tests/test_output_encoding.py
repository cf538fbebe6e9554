"""Printed output can be encoded as cp1252, the encoding of redirected output on Windows."""

import ast
from pathlib import Path

import pandas as pd
import pytest

import bayeslin as bl
from tests.helpers import MODELS, allowing, build, glm, grouped, table


def list_message_literals(path):
    """Return a module's string literals, apart from docstrings and regular expressions."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "re.compile":
            skipped.update(ast.walk(node))
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in skipped)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_no_message_has_a_character_outside_cp1252():
    package = Path(bl.__file__).parent
    paths = set(package.rglob("*.py")) - set(package.glob("plots/*.py"))
    literals = [(path.name, text) for path in paths for text in list_message_literals(path)]
    assert len(literals) > 1000
    assert not [
        (name, text)
        for name, text in literals
        if text.encode("cp1252", "ignore").decode("cp1252") != text
    ]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_prints(name):
    str(build(name)).encode("cp1252")


def test_fits_and_tables_print():
    str(glm("gaussian", grouped(), "x + (x | a)")).encode("cp1252")
    data = pd.concat([table(30), table(1).assign(x=30.0, real=-40.0)], ignore_index=True)
    fits = {x: build("linear", data, x, alpha=1).sample(200, random_seed=0) for x in ("x", "z")}
    with allowing("LOO is unreliable"):
        ranking, loo = bl.compare(fits, refit=False), fits["x"].loo(refit=False)
    assert ranking["diag_elpd"].str.contains("k > ").any()
    for result in (fits["x"], fits["x"].map, fits["x"].r2(), bl.table(fits), loo):
        str(result).encode("cp1252")
    ranking.to_string().encode("cp1252")
