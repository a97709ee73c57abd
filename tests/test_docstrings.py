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
    """Methods and properties. Those like `coef_` belong under the class's Attributes."""
    for name in dir(kind) if inspect.isclass(kind) and not issubclass(kind, Exception) else ():
        member = inspect.getattr_static(kind, name)
        owner = next(base for base in kind.__mro__ if name in vars(base))
        is_public = name == "__call__" or name == name.strip("_")
        if is_public and is_ours(owner):
            if isinstance(member, cached_property):
                yield name, property(member.func)
            elif isinstance(member, property) or inspect.isroutine(getattr(kind, name)):
                yield name, getattr(kind, name)


def results(things):
    """The classes of ours that these functions, or the methods of these classes, return."""
    functions = [f for each in things for f in (each, *dict(members(each)).values())]
    named = [(f, f.__annotations__.get("return")) for f in functions if inspect.isfunction(f)]
    kinds = {f.__globals__.get(kind) if isinstance(kind, str) else kind for f, kind in named}
    return sorted((k for k in kinds if inspect.isclass(k) and is_ours(k)), key=str)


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
    elif inspect.isroutine(thing) or is_constructed(thing):
        signature = inspect.signature(thing)
        listed = {"self", *listed_parameters(thing)}
        yield from (f"the parameter {name}" for name in signature.parameters if name not in listed)
        has_result = inspect.isroutine(thing) and signature.return_annotation is not None
        if has_result and not {"Returns", "Yields"} & sections(thing).keys():
            yield "Returns"


def is_constructed(thing):
    """Users make no abstract class, exception or result themselves."""
    is_other = inspect.isabstract(thing) or thing in RESULTS
    return inspect.isclass(thing) and not (is_other or issubclass(thing, Exception))


EXPORTED = [getattr(package, name) for package in PACKAGES for name in package.__all__]
EXPORTED = [each for each in EXPORTED if not inspect.ismodule(each)]
RESULTS = results(EXPORTED)
NAMES = list(dict.fromkeys(EXPORTED + RESULTS))


@pytest.mark.parametrize("thing", NAMES, ids=lambda thing: thing.__name__)
def test_a_public_name_is_documented(thing):
    parts = {thing.__name__: thing} | dict(members(thing))
    lacking = [f"{name} lacks {fault}" for name, part in parts.items() for fault in faults(part)]
    if (inspect.isfunction(thing) or is_constructed(thing)) and ">>>" not in thing.__doc__:
        lacking.append(f"{thing.__name__} lacks an example")
    assert not lacking, "; ".join(lacking)
