"""Every public name has a NumPy-style docstring. pytest runs their examples as doctests."""

import inspect
import re
from functools import cached_property

import pytest

import tailsvm

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
PACKAGES = [tailsvm, tailsvm.kernels, tailsvm.losses, tailsvm.metrics, tailsvm.plots, tailsvm.tails]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("tailsvm.")


def members(kind):
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        owner = next(base for base in kind.__mro__ if name in vars(base))
        if (name == "__call__" or not name.startswith("_")) and is_ours(owner):
            is_property = isinstance(member, property | cached_property)
            if is_property or inspect.isroutine(getattr(kind, name)):
                yield name, getattr(kind, name)


def returned_classes(function):
    """Classes that users meet only as results, such as `Effect`."""
    if inspect.isfunction(function):
        kind = function.__annotations__.get("return")
        if inspect.isclass(kind) and is_ours(kind):
            yield kind


def public_names():
    """The exported classes and functions, and the classes that those return."""
    found = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    found = [each for each in found if not inspect.ismodule(each)]
    for thing in found:  # The list grows meanwhile.
        functions = dict(members(thing)).values() if inspect.isclass(thing) else [thing]
        found += {kind for f in functions for kind in returned_classes(f)} - set(found)
    return found


def sections(thing):
    _, *parts = SECTION.split(inspect.getdoc(thing) or "")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def listed_parameters(thing):
    """A docstring may say that the other parameters are those of `another` name."""
    text = inspect.getdoc(thing)
    heads = re.findall(r"^[\w*][^:\n]*", sections(thing).get("Parameters", ""), re.MULTILINE)
    names = set(re.findall(r"\w+", " ".join(heads)))
    for other in re.findall(r"parameters\s+are\s+those\s+of\s+`(\w+)`", text):
        names |= listed_parameters(next(each for each in NAMES if each.__name__ == other))
    return names


def faults(thing):
    if not inspect.getdoc(thing):
        yield "a docstring"
    elif inspect.isroutine(thing) or (inspect.isclass(thing) and takes_arguments(thing)):
        signature = inspect.signature(thing)
        listed = {"self", *listed_parameters(thing)}
        yield from (f"the parameter {name}" for name in signature.parameters if name not in listed)
        has_result = inspect.isroutine(thing) and signature.return_annotation is not None
        if has_result and not {"Returns", "Yields"} & sections(thing).keys():
            yield "Returns"


def takes_arguments(kind):
    """A result lists its Attributes instead, since users do not construct it."""
    is_exported = any(kind.__name__ in package.__all__ for package in PACKAGES)
    is_result = "Attributes" in sections(kind) and "Parameters" not in sections(kind)
    return is_exported and inspect.isfunction(kind.__init__) and not is_result


NAMES = public_names()


@pytest.mark.parametrize("thing", NAMES, ids=lambda thing: thing.__name__)
def test_a_public_name_is_documented(thing):
    parts = {thing.__name__: thing} | (dict(members(thing)) if inspect.isclass(thing) else {})
    lacking = [f"{name} lacks {fault}" for name, part in parts.items() for fault in faults(part)]
    assert not lacking, "; ".join(lacking)


def test_the_main_names_have_an_example():
    """Those are all but the abstract classes, the exceptions and the results."""
    exported = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    lacking = [
        thing.__name__
        for thing in exported
        if inspect.isfunction(thing) or (inspect.isclass(thing) and is_constructed(thing))
        if ">>>" not in thing.__doc__
    ]
    assert not lacking, ", ".join(lacking)


def is_constructed(kind):
    is_result = "Attributes" in sections(kind) and "Parameters" not in sections(kind)
    return not (inspect.isabstract(kind) or issubclass(kind, Exception) or is_result)
