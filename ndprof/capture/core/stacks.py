"""Turns interpreter frames into shared stack nodes. Runs once for each new call site."""

from __future__ import annotations

from marshal import dumps
from types import CodeType
from typing import Any
from zlib import crc32

import cython
from cython.cimports.cpython.time import time  # which no mock of a clock reaches
from cython.cimports.ndprof.capture.core.native import (
    Address,
    Flag,
    Frame,
    Obj,
    Pointer,
    PyCode_Addr2Location,
    PyCodeObject,
    Size,
    frame_code,
    frame_is_real,
    frame_offset,
    mix,
    u64,
)
from cython.cimports.ndprof.capture.core.stacks import MAX_DEPTH, MAX_INTERNED, Origin
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.table import Table, clear, put, slot_for

# The tables are caches; `interned` owns what they point to.
codes = cython.declare(Table)
clear(cython.address(codes))
places = cython.declare(Table)
clear(cython.address(places))
nodes = cython.declare(Table)
clear(cython.address(nodes))
interned: dict[object, Any] = {}


@cython.no_gc
@cython.cclass
class Code:
    """A code object's description. Compiling the same source again gives the same one."""

    def __init__(self, code: CodeType, filename: str, mark: int | None, module: str) -> None:
        self.id = session.new_id()
        self.filename = filename
        self.function = code.co_name
        self.first_lineno = code.co_firstlineno
        self.fingerprint = mark
        self.seen_at = time()
        package = module.partition(".")[0]
        self.in_numpy = package == "numpy" and ".tests." not in module
        imports_numpy = self.in_numpy and code.co_name == "<module>"
        self.hides_ops = imports_numpy or module in ("_pytest.approx", "_pytest.python_api")
        self.tests_numpy = self.in_numpy and module.startswith("numpy.testing")
        self.in_pyopencl = package == "pyopencl"
        # Above it, every test has the same thirty frames, which would be walked and kept for each.
        self.ends_stack = module == "_pytest.runner"
        # NumPy 1.26 decorates functions with `errstate`, whose wrapper is contextlib's.
        self.transparent = module == "contextlib"
        self.in_ndprof = package == "ndprof"


@cython.no_gc
@cython.cclass
class Place:
    """An expression within some code."""

    def __init__(self, code: Code, position: tuple[int, int, int, int]) -> None:
        self.id = session.new_id()
        self.code = code
        self.lineno, self.colno, self.end_lineno, self.end_colno = position


@cython.no_gc
@cython.cclass
class Node:
    """A stack: a place, and the stack that called it."""

    id: u64
    parent: Node | None
    place: Place


def fingerprint(code: Any) -> object:
    """Return a number that compiling the same source gives again, in any process."""
    constants = [fingerprint(it) if type(it) is CodeType else it for it in code.co_consts]
    names = (code.co_name, code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars)
    lines = (code.co_firstlineno, code.co_linetable)
    try:
        # Later versions of the format depend on what is interned or shared.
        return crc32(dumps((constants, names, lines, code.co_code), 2))
    except ValueError:  # a constant that no source can spell
        return 0


def file_of(code: Any, namespace: Any) -> Any:
    """cloudpickle drops the file's name from code that it sends, but sends that of its module."""
    if code.co_filename == "<dynamic-code>" and type(dict.get(namespace, "__file__")) is str:
        return dict.get(namespace, "__file__")
    return code.co_filename


def code_of(frame: Frame) -> Code:
    address = cython.cast(Address, frame_code(frame))
    found: Pointer = slot_for(codes, address).value
    if found:
        return cython.cast(Code, found)  # type: ignore[no-any-return]
    code = cython.cast(object, frame_code(frame))
    namespace = cython.cast(dict, frame.f_globals)
    module = namespace.get("__name__")
    if type(module) is not str:
        module = ""
    # pytest rewrites assertions, so compiling a test's source gives other code.
    number = fingerprint(code)
    mark: Any = None if "@pytest_ar" in namespace else number
    filename = file_of(code, namespace)
    key = (filename, code.co_name, code.co_firstlineno, number, module)
    description: Code = interned.setdefault(key, Code(code, filename, mark, module))
    if mark is None:  # only the time vouches for its source, which has just been compiled again
        description.seen_at = time()
    put(cython.address(codes), address, cython.cast(Pointer, description))
    return description


def place_of(frame: Frame) -> Place:
    code: Code = code_of(frame)
    key: u64 = mix(mix(1, code.id), frame_offset(frame)) | 1
    found: Pointer = slot_for(places, key).value
    if found:
        return cython.cast(Place, found)  # type: ignore[no-any-return]
    at = cython.declare(cython.int[4])
    PyCode_Addr2Location(
        cython.cast(cython.pointer[PyCodeObject], frame_code(frame)),
        frame_offset(frame),
        at,
        at + 1,
        at + 2,
        at + 3,
    )
    position = (max(at[0], 0), max(at[1], 0), max(at[2], 0), max(at[3], 0))
    # By position, because on 3.11 one call runs from either of two instructions.
    name: u64 = mix(mix(mix(mix(mix(2, code.id), at[0]), at[1]), at[2]), at[3])
    place: Place = interned.setdefault(name, Place(code, position))
    put(cython.address(places), key, cython.cast(Pointer, place))
    return place


def origin_of(frame: Frame, enclosing: Frame, nested: Flag) -> Origin:
    """Tell whether NumPy or the program made a call, within the op called from `enclosing`."""
    if len(interned) > MAX_INTERNED:
        # Sites keep their own nodes, so this only stops new sites from sharing them.
        clear(cython.address(codes))
        clear(cython.address(places))
        clear(cython.address(nodes))
        interned.clear()
        session.salt = mix(session.salt, 1)

    origin = Origin(
        numpy_frames=0, only_numpy=False, pyopencl_frames=0, ignored=False, too_deep=False
    )
    leading: Flag = True
    in_libraries: Flag = True
    depth: Size = 0
    while True:
        if nested and leading and frame == enclosing:
            origin.only_numpy = True
        if not frame or depth == MAX_DEPTH:
            origin.too_deep = frame != cython.NULL
            return origin
        depth += 1
        if frame_is_real(frame) and not code_of(frame).transparent:
            code: Code = code_of(frame)
            if code.ends_stack:
                return origin
            leading &= code.in_numpy
            origin.ignored |= code.hides_ops or (leading and code.tests_numpy)
            if leading:
                origin.numpy_frames = depth
            in_libraries &= leading or code.in_pyopencl
            if in_libraries and not leading:
                origin.pyopencl_frames = depth
        frame = frame.previous


def past_numpy(frame: Frame, limit: Frame) -> Frame:
    """Return the first frame, up to `limit`, that is not known to be NumPy's. It makes nothing."""
    while frame and frame != limit:
        if frame_is_real(frame):
            found: Pointer = slot_for(codes, cython.cast(Address, frame_code(frame))).value
            if not (found and cython.cast(Code, found).in_numpy):
                break
        frame = frame.previous
    return frame


def comes_from_pyopencl(frame: Frame) -> Flag:
    """Tell quickly, from code seen before, whether pyopencl made a call of NumPy."""
    frame = past_numpy(frame, cython.NULL)
    if not frame:
        return False
    found: Pointer = slot_for(codes, cython.cast(Address, frame_code(frame))).value
    return found != cython.NULL and cython.cast(Code, found).in_pyopencl


def node_of(frame: Frame, created: cython.pointer[Size]) -> Node | None:
    """Return the node for the stack from `frame` outwards, and add to the count of new nodes."""
    path = []
    for _ in range(MAX_DEPTH):
        if not frame:
            break
        if frame_is_real(frame):
            if code_of(frame).ends_stack:
                break
            path.append(place_of(frame))
        frame = frame.previous

    node: Node | None = None
    place: Place
    for place in reversed(path):
        key: u64 = mix(mix(1, node.id if node is not None else 0), place.id) | 1
        found: Pointer = slot_for(nodes, key).value
        if found:
            node = cython.cast(Node, found)
            continue
        child: Node = Node.__new__(Node)
        child.id, child.parent, child.place = session.new_id(), node, place
        node = interned[key] = child
        put(cython.address(nodes), key, cython.cast(Pointer, child))
        created[0] += 1
    return node


def forget_code(code: Obj) -> None:
    """Called as a code object dies. The next one may get its address at once."""
    slot = slot_for(codes, cython.cast(Address, code))
    if slot.value:
        slot.value = cython.NULL
        session.salt = mix(session.salt, 1)
