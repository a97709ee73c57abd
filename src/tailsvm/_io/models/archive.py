"""The container: a zip of `model.json`, arrays in `.npy` form, and their checksums."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.atomic import replacing
from tailsvm._version import __version__

FORMAT, VERSION = "tailsvm", 3
MAX_BYTES = 2_000_000_000  # Unpacked. It is a fit's default memory.
MAX_DOCUMENT_BYTES = 50_000_000  # Parsed, JSON can take over twenty times its size.
MAX_MEMBERS = 20_000  # A function has two arrays, and an additive kernel three for each axis.

_DOCUMENT, _CHECKSUMS = "model.json", "SHA256SUMS"
_ARRAY_KINDS = "biufSUMm"  # Truth values, numbers, text and times: nothing that needs pickle.
# What the zip module raises for bytes that it cannot follow.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError)

Path = str | os.PathLike[str]


class Damaged(InputError):
    """The bytes are not those that `save` wrote. The message is a clause that says how."""


class Unknown(InputError):
    """The file holds something that a later version added. The message is a clause naming it."""


def write(path: Path, content: Mapping[str, Any], arrays: Mapping[str, bytes]) -> None:
    """The same content gives the same bytes: no member carries the time."""
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, **content}
    members = {_DOCUMENT: json.dumps(document, allow_nan=False).encode(), **arrays}
    members[_CHECKSUMS] = _checksums(members)
    _check_limits(path, {name: len(data) for name, data in members.items()})
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)


def read(path: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The document, and all members by name."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path} is not a tailsvm model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                names = archive.namelist()
                if _DOCUMENT not in names and _CHECKSUMS not in names:
                    raise InputError(f"{path} is not a tailsvm model file.")
                _check_limits(path, {name: archive.getinfo(name).file_size for name in names})
                # A later version may check its members in another way, so it is told apart first.
                document = _document(path, _member(archive, _DOCUMENT))
                members = {name: _member(archive, name) for name in names}
        except _ZIP_ERRORS:
            raise Damaged("it is cut short, or some of its bytes have changed") from None
    if members.pop(_CHECKSUMS, None) != _checksums(members):
        raise Damaged("its content has changed since it was saved")
    return document, members


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        info = archive.getinfo(name)
    except KeyError:
        raise Damaged(f"{name} is missing") from None
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damaged(f"{name!r} is packed by an unknown method")
    with archive.open(info) as member:
        return member.read(info.file_size)  # Never more than was declared and checked.


def _document(path: Path, data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except ValueError:
        raise Damaged(f"{_DOCUMENT} is not JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a tailsvm model file.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise Damaged("it has no version number")
    if version > VERSION:
        raise InputError(
            f"{path} is in version {version} of the format, which is newer than tailsvm "
            f"{__version__} can read. Upgrade tailsvm."
        )
    return document


def _checksums(members: Mapping[str, bytes]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    lines = [f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members)]
    return "".join(lines).encode()


def _check_limits(path: Path, sizes: Mapping[str, int]) -> None:
    for what, size, limit in (
        ("bytes when unpacked", sum(sizes.values()), MAX_BYTES),
        (f"bytes in {_DOCUMENT}", sizes.get(_DOCUMENT, 0), MAX_DOCUMENT_BYTES),
        ("members", len(sizes), MAX_MEMBERS),
    ):
        if size > limit:
            raise InputError(f"The model file {path} has {size:,} {what}; the limit is {limit:,}.")


def array_to_bytes(array: Array) -> bytes | None:
    """None if the array's type cannot be stored."""
    if array.dtype.kind not in _ARRAY_KINDS:
        return None
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(data: bytes) -> Array:
    """Unlike `np.load`, this allocates what the bytes hold, not what their header claims."""
    buffer = io.BytesIO(data)
    try:
        np.lib.format.read_magic(buffer)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    except (ValueError, SyntaxError, TokenError):
        raise Damaged("an array's header cannot be read") from None
    if dtype.kind not in _ARRAY_KINDS:
        raise Damaged(f"an array has the type {dtype}")
    flat = np.frombuffer(data, dtype, offset=buffer.tell()).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if is_fortran else "C")
