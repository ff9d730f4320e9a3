"""What a release offered stays offered. New names and arguments are added to the list by hand."""

import importlib
import inspect
from pathlib import Path

import pytest

import causal_estimators

MODULES = ["", ".ci_tests", ".datasets", ".graph", ".hlc", ".inspection", ".metrics"]


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature([each for each in bare if each.name != "self"]))


def members(cls):
    """Yield the public members that this package, and not scikit-learn, gave a class."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("causal_estimators")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    for name in sorted(name for name in names if not name.endswith("_request")):
        yield name, getattr(cls, name)


def public_objects():
    for suffix in MODULES:
        module = importlib.import_module(f"causal_estimators{suffix}")
        for name in module.__all__:
            if suffix and name in causal_estimators.__all__:
                continue
            thing = getattr(module, name)
            yield f"{suffix}.{name}"[1:], thing
            for member, value in members(thing) if inspect.isclass(thing) else ():
                yield f"{suffix}.{name}.{member}"[1:], value


def surface():
    return [
        name + (signature(thing) if callable(thing) else "") for name, thing in public_objects()
    ]


def test_the_names_and_signatures_are_the_listed_ones():
    assert surface() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


@pytest.mark.parametrize(("name", "thing"), list(public_objects()), ids=lambda x: str(x)[:0])
def test_every_public_name_has_a_docstring(name, thing):
    assert inspect.getdoc(thing), name


def test_no_other_module_looks_public():
    package = Path(causal_estimators.__file__).parent
    found = {
        ".".join(("", *path.relative_to(package).with_suffix("").parts)).removesuffix(".__init__")
        for path in package.rglob("*.py")
    }
    assert {name for name in found if "._" not in name} == {*MODULES, ".combining_stage", ".demo"}
