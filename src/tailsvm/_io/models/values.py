"""Python values as JSON and arrays, and back. An object needs a `Record`; nothing is imported."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tailsvm._errors import InputError
from tailsvm._io.models.archive import Damaged, Unknown, array_from_bytes, array_to_bytes

Check = Callable[[Any], bool]


@dataclass(frozen=True)
class Record:
    """A type of the format: its name in a file, and its fields with a check on each.

    By default the fields are the class's attributes and its constructor's arguments. When a class
    changes, `split` and `join` translate, and the file stays as it is. What a `lenient` field
    holds is not needed to predict, so a foreign object in it is left out instead of refused.
    `added` has the fields that older files lack, with the value that each then takes.
    """

    name: str
    kind: type
    fields: Mapping[str, Check]
    split: Callable[[Any], Mapping[str, Any]] | None = None
    join: Callable[..., Any] | None = None
    lenient: tuple[str, ...] = ()
    added: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Omitted:
    """Stands for a scorer, splitter or distribution that a file could not hold."""

    name: str

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(f"The model file could not hold {self.name}; set it again by set_params.")

    __iter__ = __call__


def name_of(thing: Any) -> str:
    return getattr(thing, "__qualname__", None) or type(thing).__qualname__


def refuse(thing: Any) -> NoReturn:
    raise InputError(
        f"{name_of(thing)} cannot be saved: a model file holds no code, so it takes only tailsvm's "
        "own estimators, kernels and losses. Python's pickle can store this model."
    )


class Packer:
    """`arrays` gathers the members to write. Equal arrays, such as shared centres, are one."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._records = {record.kind: record for record in records}
        self._names: dict[bytes, str] = {}

    @property
    def arrays(self) -> dict[str, bytes]:
        return {name: data for data, name in self._names.items()}

    def pack(self, value: Any, is_lenient: bool = False) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.pack(item, is_lenient) for item in value]
        if isinstance(value, tuple | range):
            return {"type": "tuple", "items": self.pack(list(value), is_lenient)}
        if isinstance(value, dict):
            return {"type": "dict", "items": self.pack(list(map(list, value.items())), is_lenient)}
        if hasattr(value, "__array__"):
            return self._pack_array(np.asarray(value), is_lenient)
        try:
            return self._pack_record(value)
        except ValueError:
            if not is_lenient:
                raise
            return self._pack_record(Omitted(name_of(value)))

    def _pack_array(self, array: Any, is_lenient: bool) -> Any:
        data = array_to_bytes(array)
        if data is None:
            return {"type": "objects", "items": self.pack(array.tolist(), is_lenient)}
        name = self._names.setdefault(data, f"arrays/{len(self._names)}.npy")
        return {"type": "array", "member": name}

    def _pack_record(self, value: Any) -> Any:
        # By the exact class: a subclass may behave in any way.
        record = self._records.get(type(value)) or refuse(value)
        parts = record.split(value) if record.split else {}
        return {"type": record.name} | {
            name: self.pack(
                parts[name] if name in parts else getattr(value, name), name in record.lenient
            )
            for name in record.fields
        }


class Unpacker:
    """If it `is_strict`, a field that no record has is refused. Format 1 promised to skip those."""

    def __init__(
        self, records: Iterable[Record], members: Mapping[str, bytes], is_strict: bool
    ) -> None:
        self._is_strict = is_strict
        self._records = {record.name: record for record in records}
        self._members = members
        self._arrays: dict[str, Any] = {}

    def unpack(self, data: Any) -> Any:
        match data:
            case list():
                return [self.unpack(item) for item in data]
            case {"type": "float", "value": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"type": "tuple", "items": list(items)}:
                return tuple(self.unpack(items))
            case {"type": "dict", "items": list(items)}:
                return dict(self.unpack(items))
            case {"type": "objects", "items": list(items)}:
                return np.array(self.unpack(items), object)
            case {"type": "array", "member": str(name)} if name in self._members:
                if name not in self._arrays:
                    self._arrays[name] = array_from_bytes(self._members[name])
                return self._arrays[name]
            case {"type": str(name), **fields} if name in self._records:
                return self._unpack_record(self._records[name], fields)
            case dict():
                raise Damaged(f"it has an unknown or incomplete {str(data.get('type'))[:40]!r}")
        return data

    def _unpack_record(self, record: Record, data: dict[Any, Any]) -> Any:
        for name in data.keys() - record.fields.keys() if self._is_strict else ():
            raise Unknown(f"a {record.name} has the field {name[:40]!r}")
        fields = {name: value for name, value in record.added.items() if name not in data}
        for name, is_valid in record.fields.items():
            if name in fields:
                continue
            fields[name] = self.unpack(data.get(name))
            if name not in data or not is_valid(fields[name]):
                raise Damaged(f"the field {name!r} of a {record.name} is missing or wrong")
        return (record.join or record.kind)(**fields)


def anything(value: Any) -> bool:
    return True


def is_a(*kinds: type) -> Check:
    return lambda value: isinstance(value, kinds)


def is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def is_positive(value: Any) -> bool:
    return is_finite(value) and value > 0


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def list_of(check: Check, least: int = 0) -> Check:
    return lambda value: isinstance(value, list) and len(value) >= least and all(map(check, value))


def tuple_of(kind: type) -> Check:
    return lambda value: isinstance(value, tuple) and all(isinstance(v, kind) for v in value)


def is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == float and value.ndim == 2


def floats(ndim: int, allow_infinite: bool = False) -> Check:
    def check(value: Any) -> bool:
        if not (isinstance(value, np.ndarray) and value.dtype == float and value.ndim == ndim):
            return False
        return bool(np.all(~np.isnan(value) if allow_infinite else np.isfinite(value)))

    return check


def is_count(value: Any) -> bool:
    """A truth value is an int to Python, but as an index it is a mask."""
    return isinstance(value, int) and not isinstance(value, bool)


is_number, is_text, is_flag = is_a(int, float), is_a(str), is_a(bool)
is_weight_kind: Check = ("repeats", "sampling").__contains__
