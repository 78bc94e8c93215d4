"""What a call of NumPy, SciPy or Python itself does to its arguments and to the world."""

import ast
import functools
import inspect
import pkgutil
from typing import Any, NamedTuple

from ndprof.model.calls import arrays_in
from ndprof.ops.table import OpClass, Purity, facts_of
from ndprof.source.module import Module, remembered, unless_circular
from ndprof.source.types import type_of


class Behaviour(NamedTuple):
    #: The arguments that it may write to, and those whose memory its result may share.
    mutated: tuple[ast.expr, ...] = ()
    viewed: tuple[ast.expr, ...] = ()
    #: The arguments that it may hold on to.
    kept: tuple[ast.expr, ...] = ()
    #: It takes from a random stream.
    draws: bool = False
    #: It prints, plots, or reads a clock or a file.
    interacts: bool = False
    #: It may do anything to whatever it can reach.
    unknown: bool = False


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Opaque functions of NumPy that only read or write a file, or only walk through an array.
_FILES = _names("genfromtxt load loadtxt save savetxt savez savez_compressed tofile")
_WALKERS = _names("finfo iinfo isscalar issubdtype ndenumerate ndindex dtype")
#: The packages of SciPy whose functions compute a result, unless their parameters say more.
_SCIPY = tuple(
    f"scipy.{name}."
    for name in _names("fft fftpack linalg ndimage signal sparse spatial.distance special stats")
)
_IN_PLACE = ("scipy.linalg.blas.", "scipy.linalg.lapack.")
#: These estimate a norm with `np.random`, and have no parameter that says so.
_HIDDEN_DRAWS = _names("""
    scipy.linalg.fractional_matrix_power scipy.linalg.logm scipy.sparse.linalg.expm
    scipy.sparse.linalg.expm_multiply scipy.sparse.linalg.onenormest
""")
#: These may give back an array that they were given, as `bode` does its frequencies.
_MAY_VIEW = (
    "scipy.linalg.fractional_matrix_power",
    "scipy.signal.",
    "scipy.sparse.",
    "scipy.stats.",
)
#: The filters and the distributions' methods among them do not.
_NEW_RESULTS = tuple(
    _names("cdf convolve convolve2d correlate correlate2d filt filter pdf pmf ppf")
)
_RANDOM_PARAMETERS = _names("random_state rng seed")
_CALLBACK_PARAMETERS = _names("callback derivative derivative2 func function mapping statistic")
_OUTPUT_PARAMETERS = _names("distances indices out output")
_INTERACTIVE = (
    "logging.",
    "matplotlib.",
    "os.path.",
    "sys.stderr.",
    "sys.stdout.",
    "time.",
    "warnings.",
)
_SHOWING = _names("draw pause save show to_html5_video to_jshtml")
_TAKE_CALLBACKS = _names("FuncAnimation mpl_connect on_changed on_clicked")
_COMPUTING_BUILTINS = _names("""
    abs all any bool complex divmod float format hasattr int isinstance len pow range repr round
    slice str type
""")
_PASSING_BUILTINS = _names("dict enumerate list max min reversed set sorted sum tuple zip")
_CONTAINER_WRITES = _names(
    "add append clear extend insert pop put remove reverse setdefault update"
)
_CONTAINER_READS = _names("""
    count endswith format index items keys ljust lstrip rjust rstrip startswith strip values zfill
""")
#: A position before which no method or function of NumPy takes `out`, a ufunc aside.
_FIRST_OUT = 2


@remembered
def behaviour(module: Module, call: ast.Call) -> Behaviour:
    """Return what a call may do. The program's own functions count as unknown here."""
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    name = module.scopes.qualified(call.func)
    if name is None and isinstance(call.func, ast.Attribute):
        found = _method(module, call, call.func, given)
        given = call.func.value, *given
    else:
        found = _function(module, call, name or "", given)
    if found is None or any(_is_callback(module, argument) for argument in given):
        return Behaviour(given, given, given, draws=True, interacts=True, unknown=True)
    return found


def _function(
    module: Module, call: ast.Call, name: str, given: tuple[ast.expr, ...]
) -> Behaviour | None:
    last = name.rpartition(".")[2]
    if name.startswith(("numpy.random.", "random.")):
        return Behaviour(given if last == "shuffle" else _outputs(call, given), draws=True)
    if name.startswith("numpy."):
        return _numpy_call(module, call, name.removeprefix("numpy."), given)
    if name.startswith(_SCIPY):
        return _scipy_call(call, name, given)
    if name.startswith(("math.", "cmath.")) or name == "copy.deepcopy":
        return Behaviour()
    if name.startswith("matplotlib.") and _runs_callbacks(module, last):
        return None
    if name.startswith(_INTERACTIVE) or name == "builtins.print":
        return Behaviour(kept=given if name.startswith("matplotlib.") else (), interacts=True)
    if name in ("itertools.combinations", "itertools.permutations", "itertools.product"):
        return Behaviour(viewed=given)
    if name in ("tqdm.tqdm", "tqdm.trange", "tqdm.auto.tqdm"):
        return Behaviour(viewed=given, interacts=True)
    if name != f"builtins.{last}" or any(each.arg == "key" for each in call.keywords):
        return None
    if last.endswith(("Error", "Exception")):
        return Behaviour(kept=given)
    if last in _COMPUTING_BUILTINS | _PASSING_BUILTINS:
        return Behaviour(viewed=given if last in _PASSING_BUILTINS else ())
    return None


def _runs_callbacks(module: Module, name: str) -> bool:
    """Whether a call of Matplotlib may run an animation's or a widget's function."""
    return name in _SHOWING and any(each in module.file.text for each in _TAKE_CALLBACKS)


def _scipy_call(call: ast.Call, name: str, given: tuple[ast.expr, ...]) -> Behaviour | None:
    """SciPy has too many functions to list, so the installed one's parameters tell."""
    target = _resolve(name)
    if name.startswith(_IN_PLACE):
        return Behaviour(given, given)
    if hasattr(target, "nin"):  # a ufunc
        mutated = _outputs(call, given) + _extra(call, target.nin)
        return Behaviour(mutated, mutated)
    if not callable(target) or name.endswith(".rvs"):
        return None
    if not inspect.isroutine(target):  # a class or a distribution, whose objects hold their data
        # A sparse matrix sorts and merges what it was given, when it is only read.
        return Behaviour(viewed=given, kept=given if name.startswith("scipy.sparse.") else ())
    try:
        parameters = inspect.signature(target).parameters
    except ValueError:
        return None
    passed = dict(zip(parameters, call.args, strict=False))
    passed |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    callbacks = (value for each, value in passed.items() if each in _CALLBACK_PARAMETERS)
    if any(not isinstance(each, ast.Constant) for each in callbacks):
        return None
    is_open = any(each.startswith(("overwrite", "inplace")) or not each for each in passed)
    outputs = tuple(value for each, value in passed.items() if each in _OUTPUT_PARAMETERS)
    mutated = given if is_open or any(type(each) is ast.Starred for each in given) else outputs
    # A transform along no axes gives its operand back.
    axes = passed.get("axes", ast.Constant(None))
    may_be_idle = not isinstance(axes, ast.Constant) and not getattr(axes, "elts", None)
    may_view = may_be_idle or (name.startswith(_MAY_VIEW) and not name.endswith(_NEW_RESULTS))
    draws = name in _HIDDEN_DRAWS or not _RANDOM_PARAMETERS.isdisjoint(parameters)
    return Behaviour(mutated, given if may_view else mutated, draws=draws)


def _method(
    module: Module, call: ast.Call, method: ast.Attribute, given: tuple[ast.expr, ...]
) -> Behaviour | None:
    receiver, name = method.value, method.attr
    targets = {each.op.target.rpartition(".")[0] for each in module.seen.calls(call)}
    makers = _makers(module, receiver)
    if all(each.startswith("numpy.random.") for each in targets or makers or {""}):
        return Behaviour(given if name == "shuffle" else _outputs(call, given), draws=True)
    is_of_array = _resolve(f"numpy.ndarray.{name}") is not None
    if not targets and all(maker.startswith("matplotlib.") for maker in makers or {""}):
        # Axes have a `fill`, and so have the counts that `hist` gives back.
        if is_of_array or _runs_callbacks(module, name):
            return None
        return Behaviour((receiver,), (receiver,), given, interacts=True)
    if targets != {"numpy.ndarray"} and module.project.defines(name):
        return None
    if name in ("toarray", "todense") and not given:  # of a sparse matrix
        return Behaviour()
    if name == "setflags":
        return Behaviour((receiver,), kept=(receiver,))
    if name in _CONTAINER_WRITES and targets != {"numpy.ndarray"}:
        return Behaviour((receiver,), (receiver, *given), given)
    if is_of_array:
        if name == "copy" and not module.seen.arrays(receiver):
            return Behaviour(viewed=(receiver,))  # that of a list holds the same items
        return _numpy_call(module, call, name, (receiver, *given), method=True)
    # A queue and a connection have a `get` too, and a thread has a `join`.
    if name == "get" and call.args:
        return Behaviour(viewed=(receiver, *given), interacts=True)
    is_read = name in _CONTAINER_READS or (name == "join" and isinstance(receiver, ast.Constant))
    return Behaviour(viewed=(receiver, *given)) if is_read else None


def _numpy_call(
    module: Module, call: ast.Call, name: str, given: tuple[ast.expr, ...], *, method: bool = False
) -> Behaviour | None:
    name = name.removeprefix("lib.stride_tricks.")
    facts = facts_of(name, method=method)
    if facts.purity is Purity.OPAQUE:
        scalar_type = _resolve(f"numpy.{name}")
        if name in _WALKERS or getattr(scalar_type, "__name__", "") in _scalar_types():
            return Behaviour(viewed=given)
        return Behaviour(interacts=True) if name in _FILES or name == "setbufsize" else None
    has_copy = any(keyword.arg == "copy" for keyword in call.keywords)
    mutated = _outputs(call, given)
    calls = module.seen.calls(call)
    if not calls or any(each.destination is not None for each in calls):
        inputs = getattr(_resolve(f"numpy.{name}"), "nin", _FIRST_OUT) - method
        has_out = facts.op_class is not OpClass.CREATION and name not in ("einsum", "where")
        mutated += _extra(call, inputs) if has_out and facts.purity is Purity.PURE else ()
    copies = name in ("array", "astype", "meshgrid") or (name == "nan_to_num" and not call.args[1:])
    if facts.purity is Purity.WRITES and (has_copy or not copies):
        mutated += given[:1] if method or call.args else given
    arrays = (array for each in calls for array in arrays_in([*each.arguments, each.result]))
    if any(type_of(array).kind == "O" for array in arrays):
        return Behaviour(mutated, given, given)  # its elements may be the very arrays
    if copies and not has_copy:
        return Behaviour(mutated)
    # With literal settings, what these give back depends on types alone. `diff(a, 0)` is `a`.
    settings = (isinstance(getattr(each, "operand", each), ast.Constant) for each in given[1:])
    is_transform = facts.op_class is OpClass.TRANSFORM and name != "real_if_close"
    is_settled = name == "einsum" or (is_transform and all(settings))
    may_view = facts.may_view and not (is_settled and _allocated(module, call))
    return Behaviour(mutated, given if may_view else mutated)


def _outputs(call: ast.Call, given: tuple[ast.expr, ...]) -> tuple[ast.expr, ...]:
    """Return the arguments that its settings let a call write to."""
    settings = [keyword.arg or "overwrite" for keyword in call.keywords]
    has_flag = any(getattr(each, "value", None) is True for each in call.args[_FIRST_OUT + 1 :])
    if has_flag or any(setting.startswith(("overwrite", "inplace")) for setting in settings):
        return given
    return tuple(keyword.value for keyword in call.keywords if keyword.arg in ("out", "output"))


def _extra(call: ast.Call, inputs: int) -> tuple[ast.expr, ...]:
    """Return the positional arguments that could be an `out`."""
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return tuple(call.args)
    return tuple(each for each in call.args[inputs:] if not isinstance(each, ast.Constant))


@functools.cache
def _scalar_types() -> set[str]:
    import numpy as np

    return {scalar.__name__ for scalar in np.sctypeDict.values()}


def _allocated(module: Module, call: ast.Call) -> bool:
    rows = [module.seen.context.data.rows[row] for row in module.seen.rows(call)]
    return bool(rows) and all(row.allocated_bytes for row in rows)


def _makers(module: Module, receiver: ast.expr) -> set[str]:
    """Return the functions that made an object, with "" for any that is not known."""
    while isinstance(receiver, ast.Subscript):
        receiver = receiver.value
    values: list[ast.AST | None] = [receiver]
    if isinstance(receiver, ast.Name):
        statements = map(module.file.statement, module.flow.definitions(receiver))
        values = [each.value if isinstance(each, ast.Assign) else None for each in statements]
    return {_maker(module, value) or "" for value in values}


@unless_circular
def _maker(module: Module, value: ast.AST | None) -> str:
    """What a figure or its axes make is matplotlib's too."""
    match value:
        case ast.Call(ast.Attribute(owner) as method) if not module.scopes.qualified(method):
            makers = _makers(module, owner) or {""}
            return min(makers) if all(each.startswith("matplotlib.") for each in makers) else ""
        case ast.Call(function):
            return module.scopes.qualified(function) or ""
    return ""


def _is_callback(module: Module, argument: ast.expr) -> bool:
    if isinstance(argument, ast.Lambda):
        return True
    if isinstance(argument, ast.Attribute) and not module.scopes.qualified(argument):
        project = module.project
        return project.defines(argument.attr) and not project.is_property(argument.attr)
    return isinstance(argument, ast.Name | ast.Attribute) and module.function(argument) is not None


@functools.cache
def _resolve(name: str) -> Any:
    """Return NumPy's or SciPy's own object of that name, or None."""
    try:
        return pkgutil.resolve_name(name.replace("numpy.", "numpy:", 1))
    except (AttributeError, ImportError, ValueError):
        return None
