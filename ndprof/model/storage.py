"""The profile file: a header, then `ProfileData` as zlib-compressed MessagePack."""

import os
import struct
import zlib
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import msgspec

from ndprof.errors import NdprofError
from ndprof.model.data import ProfileData
from ndprof.model.output import MAGIC, FilePath, OutputError, write_file
from ndprof.model.record import to_msgpack
from ndprof.model.validation import InvalidProfileError, validate

FORMAT = 2
#: The most that a profile may hold before compression: room for several million rows.
MAX_BYTES = 512 * 2**20

#: The magic bytes, the format, and the size of the body as stored and once decompressed.
_HEADER = struct.Struct("<8sIQQ")
#: A patch has the bytes of a file that is not UTF-8 as lone surrogates, which UTF-8 cannot hold.
#: They are stored in a plane for private use.
_STORED_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_LOADED_BYTES = {stored: byte for byte, stored in _STORED_BYTES.items()}


class ProfileFileError(NdprofError, ValueError):
    """A file or a message does not hold a profile that this version can read."""


def save(data: ProfileData, path: FilePath, *, sources: bool = True) -> None:
    """Write `data` to `path` atomically. `sources=False` leaves out source lines and patches."""
    write_file(path, to_bytes(data, sources=sources))


def load(path: FilePath) -> ProfileData:
    """Read a profile, and check all of it. Nothing in the file is run or imported."""
    try:
        with Path(path).open("rb") as file:
            return _read(file, os.fspath(path))
    except OSError as error:
        raise ProfileFileError(f"cannot read {os.fspath(path)}: {error.strerror}") from error


def to_bytes(data: ProfileData, *, sources: bool = True) -> bytes:
    """Return what `save` would write."""
    if not sources:
        data = data.without_sources()
    body = to_msgpack(_with_patches_translated(data, _STORED_BYTES))
    if len(body) > MAX_BYTES:
        raise OutputError(f"cannot save the profile: {_too_large(len(body))}")
    stored = zlib.compress(body, level=1)
    return _HEADER.pack(MAGIC, FORMAT, len(stored), len(body)) + stored


def from_bytes(content: bytes, name: str = "the profile") -> ProfileData:
    """Return the profile in `content`. Errors call it `name`."""
    return _read(BytesIO(content), name)


def _read(file: BinaryIO, name: str) -> ProfileData:
    try:
        data = msgspec.msgpack.decode(_read_body(file), type=ProfileData)
        validate(data)
    except ProfileFileError as error:
        raise ProfileFileError(f"cannot read {name}: {error}") from None
    except (
        InvalidProfileError,
        msgspec.DecodeError,
        RecursionError,
        UnicodeDecodeError,
        zlib.error,
    ) as error:
        raise ProfileFileError(f"cannot read {name}: it is damaged ({error})") from error
    return _with_patches_translated(data, _LOADED_BYTES)


def _with_patches_translated(data: ProfileData, table: dict[int, int]) -> ProfileData:
    replace = msgspec.structs.replace
    if all(finding.patch.isascii() for finding in data.findings or ()):
        return data
    findings = (replace(each, patch=each.patch.translate(table)) for each in data.findings or ())
    return replace(data, findings=tuple(findings))


def _read_body(file: BinaryIO) -> bytes:
    header = file.read(_HEADER.size)
    if not header:
        raise ProfileFileError("it is empty")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise ProfileFileError("it is not an ndprof profile")
    if len(header) < _HEADER.size:
        raise ProfileFileError("it is cut short, within its header")
    _, version, packed_size, size = _HEADER.unpack(header)
    if version > FORMAT:
        raise ProfileFileError(
            f"it has format {version}, and this ndprof reads format {FORMAT}; upgrade ndprof"
        )
    if version < 1:
        raise InvalidProfileError("there is no format 0")
    if (largest := max(packed_size, size)) > MAX_BYTES:
        raise ProfileFileError(_too_large(largest))
    packed = file.read(packed_size)
    if len(packed) < packed_size:
        found, expected = _HEADER.size + len(packed), _HEADER.size + packed_size
        raise ProfileFileError(f"it is cut short, at {found:,} of {expected:,} bytes")
    stream = zlib.decompressobj()
    body = stream.decompress(packed, size + 1)
    if len(body) != size or not stream.eof:
        raise InvalidProfileError("its size is not the one in its header")
    if stream.unused_data or file.read(1):
        raise ProfileFileError("more data follows the profile; join files with `ndprof merge`")
    return body


def _too_large(size: int) -> str:
    return f"it holds {size:,} bytes, and the limit is {MAX_BYTES // 2**20} MiB"
