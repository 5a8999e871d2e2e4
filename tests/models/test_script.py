"""The runtime as the one script that a registered version holds."""

import ast
from collections import defaultdict

from models.export import ranker_script


def meanings():
    """For each name at the top of the script, all that it is bound to."""
    found = defaultdict(set)
    for node in ast.parse(ranker_script()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in node.names:
                found[name.asname or name.name].add(getattr(node, "module", name.name))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name].add(node.lineno)
        elif not isinstance(node, ast.Expr):
            for name in ast.walk(node):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    found[name.id].add(node.lineno)
    return found


def test_no_module_hides_a_name_of_another():
    found = meanings()
    assert {"Ranker", "State", "Trees", "CHUNK", "OTHER", "np"} <= found.keys()
    assert {name: own for name, own in found.items() if len(own) > 1} == {}


def test_no_import_of_our_own_is_left_even_inside_a_function():
    nodes = list(ast.walk(ast.parse(ranker_script())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert "lightgbm" in modules
    assert [name for name in modules if name.partition(".")[0] == "models"] == []
