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
    Py_None,
    PyCell_Check,
    PyCell_GET,
    PyCode_Addr2Location,
    PyCodeObject,
    Size,
    frame_code,
    frame_instruction,
    frame_is_real,
    frame_local,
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
#: From the instruction pointers of a stack to its node.
raw_stacks = cython.declare(Table)
clear(cython.address(raw_stacks))
interned: dict[object, Any] = {}
test_runner = cython.NULL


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
    is_first: Flag
    hides_ops: Flag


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
    global test_runner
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
    if description.ends_stack and description.function == "pytest_runtest_call":
        test_runner = frame_code(frame)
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
    origin = Origin(numpy_frames=0, only_numpy=False, pyopencl_frames=0, ignored=False)
    leading: Flag = True
    for depth in range(1, MAX_DEPTH):
        origin.only_numpy |= nested and leading and frame == enclosing
        if not frame:
            break
        if frame_is_real(frame):
            code: Code = code_of(frame)
            if code.in_numpy and leading:
                origin.numpy_frames = depth
                origin.ignored |= code.tests_numpy
            elif code.in_pyopencl:
                origin.pyopencl_frames, leading = depth, False
            elif not code.transparent:
                break
        frame = frame.previous
    return origin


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
    bound_caches()
    return node_from(frame, created)


def node_within(
    outer: Node | None, frame: Frame, caller: Frame, created: cython.pointer[Size]
) -> Node | None:
    """Do the same where `outer` is the node of `caller`, an outer frame of that stack."""
    if frame == caller:
        bound_caches()
        return outer
    return step(node_within(outer, frame.previous, caller, created), frame, created)


def bound_caches() -> None:
    if len(interned) > MAX_INTERNED:
        # Sites keep their own nodes, so this only stops new sites from sharing them.
        clear(cython.address(codes))
        clear(cython.address(places))
        clear(cython.address(nodes))
        interned.clear()
        session.salt = mix(session.salt, 1)
    if raw_stacks.used > 4 * len(interned) + 4096:
        clear(cython.address(raw_stacks))  # most keys have an old salt, or are of a recursion


def node_from(frame: Frame, created: cython.pointer[Size]) -> Node | None:
    """The outer frames are mostly known, so look for the longest stack of them that is."""
    frames = cython.declare(Frame[MAX_DEPTH])
    depth: Size = 0
    while frame and depth < MAX_DEPTH and frame_code(frame) != test_runner:
        frames[depth], frame = frame, frame.previous
        depth += 1
    keys = cython.declare(u64[MAX_DEPTH])
    key: u64 = mix(session.salt, 0)
    for index in range(depth - 1, -1, -1):
        key = mix(key, frame_instruction(frames[index]))
        keys[index] = key | 1
    unknown: Size = 0
    while unknown < depth and not slot_for(raw_stacks, keys[unknown]).value:
        unknown += 1
    node: Node | None = None
    if unknown < depth:
        node = cython.cast(Node, slot_for(raw_stacks, keys[unknown]).value)
    for index in range(unknown - 1, -1, -1):
        node = step(node, frames[index], created)
        put(cython.address(raw_stacks), keys[index], cython.cast(Pointer, node))
    return node


def step(outer: Node | None, frame: Frame, created: cython.pointer[Size]) -> Node | None:
    """Return the stack that `frame` makes of the one that called it."""
    if not frame_is_real(frame):
        return outer
    place: Place = place_of(frame)
    return None if place.code.ends_stack else child_of(outer, place, created)


def child_of(parent: Node | None, place: Place, created: cython.pointer[Size]) -> Node:
    """Return `parent` with one more frame, or less if that is a recursive call.

    Such a call takes the place of the earlier one, along with all between them, unless a function
    would vanish from the stack. So a wrapper that several functions share hides none of them.
    """
    earlier: Node | None = parent
    foldable: Flag = not place.code.in_numpy  # its stack has to continue that of its op
    while earlier is not None and earlier.place.code is not place.code:
        foldable &= not earlier.is_first
        earlier = earlier.parent
    is_first: Flag = earlier is None
    if earlier is not None and foldable:
        parent, is_first = earlier.parent, earlier.is_first

    key: u64 = mix(mix(1, parent.id if parent is not None else 0), place.id) | 1
    found: Pointer = slot_for(nodes, key).value
    if found:
        return cython.cast(Node, found)  # type: ignore[no-any-return]
    child: Node = Node.__new__(Node)
    child.id, child.parent, child.place, child.is_first = session.new_id(), parent, place, is_first
    child.hides_ops = place.code.hides_ops or (parent is not None and parent.hides_ops)
    interned[key] = child
    put(cython.address(nodes), key, cython.cast(Pointer, child))
    created[0] += 1
    return child


def functions_between(frame: Frame, outer: Frame) -> Size:
    """Count the steps out to a frame as `hash_stack` sees them: a call of itself is none."""
    count: Size = 0
    while frame != outer:
        count += frame_code(frame) != frame_code(frame.previous)
        frame = frame.previous
    return count


def outer_function(frame: Frame, count: Size) -> Frame:
    """Return the outermost frame that is so many of those steps away."""
    while frame.previous:
        count -= frame_code(frame) != frame_code(frame.previous)
        if count < 0:
            break
        frame = frame.previous
    return frame


def is_too_deep(frame: Frame) -> Flag:
    depth: Size = 0
    while frame and depth < MAX_DEPTH:
        frame = frame.previous
        depth += 1
    return frame != cython.NULL


def frame_argument(frame: Frame, position: Size) -> Obj:
    """Return what a running function's parameter holds now, or None if it was deleted."""
    value: Obj = frame_local(frame, position)
    if value and PyCell_Check(value):
        value = PyCell_GET(value)
    return value if value else Py_None


def forget_code(code: Obj) -> None:
    """Called as a code object dies. The next one may get its address at once."""
    global test_runner
    if code == test_runner:
        test_runner = cython.NULL
        session.salt = mix(session.salt, 1)
    slot = slot_for(codes, cython.cast(Address, code))
    if slot.value:
        slot.value = cython.NULL
        session.salt = mix(session.salt, 1)
