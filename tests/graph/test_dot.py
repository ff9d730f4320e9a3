import html
import re

import pytest

from causal_estimators.graph import PDAG
from causal_estimators.graph._dot import to_dot

STRING = r'"((?:[^"\\]|\\.)*)"'
NAMES = ['say "hi"', "a,b", "#1", "$x$", "<b>", "é", "end\\", "\\N", "two\nlines", "node", "a->b"]


def shown(source):
    """What Graphviz shows for a quoted string, by its documentation of labels."""
    return html.unescape(re.sub(r"\\(.)", lambda m: {"n": "\n"}.get(m[1], m[1]), source))


def test_arrows_lines_and_isolated_nodes():
    dot = PDAG("abcd", [("a", "b")], [("b", "c")]).to_dot()
    assert dot.splitlines()[0] == "digraph {"
    assert dot.splitlines()[-4:] == ['  "d";', '  "a" -> "b";', '  "b" -> "c" [dir=none];', "}"]


@pytest.mark.parametrize("name", [*NAMES, "R&D", "&amp;", "&#65;"])
def test_names_show_as_typed(name):
    _, _, _, declaration, _, edge, _ = PDAG([name, "y"], [(name, "y")]).to_dot().splitlines()
    identifier, label = re.fullmatch(rf"  {STRING}(?: \[label={STRING}\])?;", declaration).groups()
    assert shown(label or identifier) == name
    assert re.fullmatch(rf"  {STRING} -> {STRING};", edge).groups() == (identifier, "y")


def test_a_name_that_graphviz_would_take_for_its_own_gets_a_label():
    assert '  "% fat" [label="% fat"];' in PDAG(["% fat"]).to_dot()


def test_latents_have_their_own_shape_and_show_their_sizes():
    dot = to_dot(['h"', "x"], [('h"', "--", "x")], latents={'h"': 'h" (3)'})
    assert r'"h\"" [label="h\" (3)", shape=ellipse, style=filled];' in dot
    assert '  "x";' in dot
