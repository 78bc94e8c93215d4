"""Random op sequences give the same values, errors and reference counts with and without hooks.

Run as a script, this prints a transcript. The hooks stay for good once set, so each side needs a
process of its own.
"""

import random
import subprocess
import sys
import warnings

import numpy as np

STEPS = 12_000
DTYPES = ["?", "i1", "u4", "i8", "f2", "f4", "f8", ">f8", "c16", "O", "U3", "m8[s]", "f4,i2"]
SHAPES = [(), (0,), (1,), (4,), (4, 4), (0, 4), (2, 4, 4), (30, 30)]
DEEPEST = (1,) * (64 if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else 32)
EXPRESSIONS = """
    a + b; a * 2; 2.5 - a; a / b; a ** 2; a == b; a & b; -a; a @ b; a.__iadd__(b); a.__imul__(2)
    np.add(a, b, out=a); np.add(a, b, where=b); np.divmod(a, b); np.add.reduce(a, k)
    np.add.at(a.ravel(), k, 1); np.maximum.accumulate(a); np.multiply.outer(a[:2], b[:2])
    np.exp(a); a.sum(k); a.sum(axis=(0, k)); np.mean(a, axis=k, keepdims=True); a.argmax(k); a.std()
    a.T; a.real; a.imag; a.reshape(-1); a.reshape(2, -1, order='F'); a.ravel(); a.copy('F')
    a.astype(b.dtype); a.view('u1'); a.transpose(*range(a.ndim)); a.squeeze(); a.tolist(); a.item()
    a[k]; a[k, k]; a[::k]; a[..., None, k:]; a[b]; a[[0, k]]; a[()]; a['f0']; a.flat[k]; list(a)
    a.__setitem__(k, b); a.__setitem__(..., 1); a.__setitem__(b, 0); a.flat.__setitem__(k, 1)
    a.fill(1); a.sort(); np.sort(a, axis=k); np.unique(a); np.nonzero(a); np.where(a, a, b); 1 in a
    np.concatenate([a, b]); np.stack([a] * 20); np.split(a, 2); np.dot(a, b); np.linalg.norm(a)
    np.array([[a, a], [a, a]]); np.asarray(a, order='F'); np.ones(a.shape, a.dtype); np.full(3, a)
    np.zeros_like(a); np.einsum('...i,...i', a, b); np.fft.fft(a); np.r_[a, b]; repr(a); np.tri(k)
    np.apply_along_axis(lambda row: row + row, k, a); np.vectorize(lambda x: x)(a); np.pad(a, 1)
    np.random.default_rng(0).permutation(a); np.broadcast_arrays(a, b); np.add(*[a] * 40)
""".replace("\n", ";").split(";")


class Subclass(np.ndarray):
    pass


def random_array(choose):
    shape = choose([*SHAPES, *SHAPES, DEEPEST])
    array = (np.arange(int(np.prod(shape))) % 3).astype(choose(DTYPES)).reshape(shape)
    array = choose([array, array.T, array[::2] if shape else array, array.copy("F")])
    return choose([array] * 5 + [array.view(Subclass), np.ma.array(array)])


def summary(value):
    if isinstance(value, np.ndarray):
        return type(value).__name__, value.dtype, value.shape, value.strides, value.tolist()
    return [summary(item) for item in value] if isinstance(value, list | tuple) else value


def print_transcript():
    choose = random.Random(0).choice
    programs = [compile(text.strip(), text, "eval") for text in EXPRESSIONS if text.strip()]
    for _ in range(STEPS // 20):
        pool = [random_array(choose) for _ in range(3)]
        for _ in range(20):
            program, a, b = choose(programs), choose(pool), choose(pool)
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    result = eval(program, {"np": np, "a": a, "b": b, "k": choose([0, 1, -1])})
                    # `where` without `out` leaves some elements unset.
                    outcome = "" if "where=" in program.co_filename else summary(result)
                except Exception as error:
                    result, outcome = None, (type(error), str(error))
            counts = [sys.getrefcount(x) for x in (a, b, result) if isinstance(x, np.ndarray)]
            print(program.co_filename, hash(str(outcome)), counts, [w.lineno for w in caught])
            if isinstance(result, np.ndarray) and result.size < 1000 and outcome:
                pool.append(result)


def test_random_op_sequences(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    alone, profiled = (
        subprocess.check_output([sys.executable, __file__, *flag], text=True).splitlines()
        for flag in ([], ["profiled"])
    )
    assert len(alone) == STEPS
    assert [pair for pair in zip(alone, profiled, strict=True) if pair[0] != pair[1]][:5] == []


if __name__ == "__main__":
    if sys.argv[1:]:
        from ndprof import OpProfiler
        from ndprof.model.storage import from_bytes, to_bytes

        with OpProfiler(events=STEPS // 2) as run:
            print_transcript()
        assert from_bytes(to_bytes(run.profile.data), "saved") == run.profile.data
        assert run.profile.total_ops > STEPS
    else:
        print_transcript()
