"""Batches the functions of `scipy.special` and `scipy.stats` that broadcast or take an axis."""

import re

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.call import Call, operands_of, result_of
from ndprof.rules.loops.batching.elementwise import TRANSCENDENTAL, apply
from ndprof.rules.loops.batching.values import FLOAT, INT, Value, aligned

#: The distributions of one variable give each element what they give a single number.
_DISTRIBUTION = re.compile(
    r"scipy\.stats\.(bernoulli|beta|binom|cauchy|chi2|expon|f|gamma|geom|gumbel_r|laplace|logistic"
    r"|lognorm|nbinom|norm|pareto|poisson|rayleigh|t|triang|uniform|weibull_min)"
    r"\.((log)?(pdf|pmf|cdf|sf)|ppf|isf)"
)
_REDUCING = {
    "scipy.special.logsumexp",
    *(f"scipy.stats.{name}" for name in ("entropy", "gmean", "iqr", "kurtosis", "sem", "skew")),
}
_ALONG = {
    *(f"scipy.special.{name}" for name in ("log_softmax", "softmax")),
    *(f"scipy.stats.{name}" for name in ("rankdata", "zscore")),
}
_TRANSFORM = re.compile(r"scipy\.fft(pack)?\.i?(dct|dst|r?fft)")
_TESTS = {f"scipy.stats.ttest_{name}" for name in ("ind", "rel")}
_TEST_RESULTS = "statistic", "pvalue"
#: These make many passes over their operand, which cost about so many additions.
_COST = 4 * TRANSCENDENTAL


def scipy_call(batch: Batch, call: Call, seen: Value, *, is_ufunc: bool) -> Value:
    """Return a call that gives doubles. `seen` has the type of its result in the run."""
    if _TRANSFORM.fullmatch(call.name):
        return _transformed(batch, call, seen)
    if call.name in _TESTS:
        return _tested(batch, call)
    values = [*call.arguments, *call.keywords.values()]
    are_doubles = all(each.dtype == FLOAT for each in values)
    if not all(each.dtype in (FLOAT, INT) for each in values):
        raise call.refusal()
    if (is_ufunc and not call.keywords) or _DISTRIBUTION.fullmatch(call.name):
        if not (are_doubles or seen.dtype == FLOAT or not is_ufunc):
            raise call.refusal()
        slots = [f"{{{position}}}" for position in range(len(values))]
        given, named = slots[: len(call.arguments)], slots[len(call.arguments) :]
        template = call.written(given, dict(zip(call.keywords, named, strict=True)))
        batch.needs_passes.update(() if is_ufunc else batch.axes)
        like = " + ".join(["np.float64(0)", *slots])
        return apply(batch, template, values, like=like, cost=TRANSCENDENTAL if is_ufunc else _COST)
    if call.name not in _REDUCING | _ALONG or values[1:] or call.keywords or not are_doubles:
        raise call.refusal()
    [vector] = operands_of(batch, call, 1)
    if vector.rank != 1:
        raise call.refusal()
    batch.require_passes()
    code = call.on(vector.code, axis="-1")
    batch.spend(code, vector.axes, vector.shape, _COST, allocates=True)
    return result_of(Value("", FLOAT), code, [vector], vector.shape if call.name in _ALONG else ())


def _transformed(batch: Batch, call: Call, seen: Value) -> Value:
    [vector] = operands_of(batch, call, 1)
    is_plain = set(call.keywords) <= {"axis", "n", "norm", "type"} and not call.arguments[2:]
    if vector.rank != 1 or seen.rank != 1 or not is_plain:
        raise call.refusal()
    batch.require_passes()
    shape = [vector.shape[0]._replace(is_exact=False)]
    return batch.count(result_of(seen, call.on(vector.code, axis="-1"), [vector], shape), _COST)


def _tested(batch: Batch, call: Call) -> Value:
    samples = operands_of(batch, call, 2)
    is_plain = set(call.keywords) <= {"alternative", "equal_var"} and len(call.arguments) == 2
    if not (is_plain and all((each.rank, each.dtype) == (1, FLOAT) for each in samples)):
        raise call.refusal()
    batch.require_passes()
    axes, result = batch.common_axes(samples), batch.nest.fresh("test")
    code = call.on(*(aligned(each, axes, 1) for each in samples), axis="-1")
    batch.emit(f"{result} = {code}")
    batch.spend(code, axes, samples[0].shape, _COST, allocates=True)
    items = (Value(f"{result}.{name}", FLOAT, axes=axes, is_shared=True) for name in _TEST_RESULTS)
    return Value(result, items=tuple(items), fields=_TEST_RESULTS)
