"""Array code that is compiled to loops, by what it could get wrong."""

from ndprof.rules.rule import example

VECTORS = {"x": "array(n)", "y": "array(n)"}
MATRICES = {"a": "array(n, m)", "b": "array(n, m)"}

FUSED = {
    "a stencil that reads its own target": example(
        "a[1:-1, 1:] = a[2:, 1:] + a[:-2, :-1] - b[1:-1, 1:]\nx[:-1] += x[1:]\nx[1:] -= x[:-1] / 2",
        **MATRICES,
        x="array(k)",
    ),
    "rows and numbers that the statement overwrites": example(
        """
        for i in range(min(a.shape)):
            a[:] = np.minimum(a, np.add.outer(a[:, i], a[i, :]))
            a[i, :] /= a[i, i]
            a[i, 1:] += a[i - 1, :-1]
        """,
        a="array(n, m)",
    ),
    "a temporary whose source changes before it is read": example(
        """
        twice, scale = 2 * x, 3.0
        shifted = x + scale
        x[:] = y
        scale = 5.0
        return twice * shifted + scale, shifted
        """,
        **VECTORS,
    ),
    "reductions along axes": example(
        """
        centred = a - a.mean(axis=0)
        top = np.max(centred, axis=1, keepdims=True)
        return (centred - top).sum(axis=1), a.min(), (a > b).any(axis=0), np.linalg.norm(b, axis=1)
        """,
        **MATRICES,
    ),
    "products": example(
        "return 2 * a @ x + y, y @ a, np.dot(np.flip(x), x), np.outer(y, x) - a",
        a="array(n, m)",
        x="array(m)",
        y="array(n)",
    ),
    "slices that depend on a loop": example(
        """
        for i in range(1, len(x)):
            x[i] -= a[i, :i] @ x[:i]
            x[i:] += 0.5 * y[:-i]
        """,
        a="array(n, n)",
        **VECTORS,
    ),
    "masks": example(
        """
        for bound in range(3):
            inside = (x > bound) & ~(y > 3)
            x[inside] = x[inside] ** 2 - y[inside]
            y[0] = y[inside].sum() + x[inside].mean()
        """,
        **VECTORS,
    ),
    "arrays that each pass makes anew": example(
        """
        for _ in range(3):
            x, y = y, x
            x = x + np.roll(y, 1) - np.roll(x, -1)
        return x, y
        """,
        **VECTORS,
    ),
    "narrow integers wrap": example(
        "return (x * y + 100) // 3 > x, np.where(x < y, x - y, 7), (x * x).sum(), -x % y, x / y",
        x="array(n, dtype='i1')",
        y="array(n, dtype='i1')",
    ),
    "single precision stays": example(
        "return np.clip(x * 0.1, -1, 1) + np.sqrt(np.abs(y)), x > 2.0, (x * y).sum()",
        x="array(n, dtype='f4')",
        y="array(n, dtype='f4')",
    ),
    "broadcasting, steps and gathers": example(
        "return (x[:, None] - y) * a.T.T + z, x[::2] * 2, y[picks] + 1",
        a="array(n, m)",
        x="array(n)",
        y="array(m)",
        z="array(n, 1)",
        picks="indices(k, below=m)",
    ),
    "positions, spreads and differences": example(
        """
        nearest = ((a - x) ** 2).argmin(axis=1)
        spread = b.std(axis=0) + np.var(np.diff(a, axis=0))
        return nearest, np.argmax(x * x), spread, np.count_nonzero(a > b), b.sum(axis=0)[::-1]
        """,
        **MATRICES,
        x="array(m)",
    ),
    "tests, rows and `out`": example(
        """
        passes = 0
        while np.abs(x).max() > 1 and passes < 5:
            passes += 1
            for row in a:
                np.multiply(row, x, out=row)
            x = x / 2
            if (x * x).sum() < 3:
                break
        return x, passes
        """,
        a="array(n, m)",
        x="array(m)",
    ),
    "three coordinates, and a shift that varies": example(
        "return np.roll(points, steps, axis=0) - points * weights, np.roll(points, +1, 1) * 2",
        points="array(n, 3)",
        weights="array(3)",
        steps="m - 5",
    ),
    "helpers that are formulas": example(
        """
        for t in range(1, len(a)):
            a[t, 0] = distance(a[t], a[t - 1] * 2)
            x[1:] += slope(x, 0.5 * t) - slope(a[t], 1.0)
        return slope(x * x, 2.0) + x.std(ddof=1)
        """,
        """
        def distance(x, y):
            t = x - y
            return np.sqrt((t * t).sum()) + x[0]

        def slope(a, step):
            rise = (a[1:] - a[:-1]) * step
            return rise
        """,
        a="array(n, m)",
        x="array(m)",
    ),
    "a name for the inside of an array": example(
        """
        inner, row = a[1:-1, 1:-1], a[0]
        print(end="")
        for _ in range(2):
            change = a[2:, 1:-1] + a[:-2, 1:-1] - 2 * inner
            inner += change / 4 + row[1:-1]
            inner[-1, :] = inner[0, :] * 2
        """,
        a="array(n, m)",
    ),
    "settings whose other side never ran": example(
        """
        if damps:
            rate = y * 0.1
        if pushes:
            force = y * 0.2
        print(end="")
        for _ in range(2):
            new = x + y
            if damps:
                new = new - rate * x
            if pushes:
                new[:] += force
            x[:] = new
        """,
        **VECTORS,
        damps="n > 4",
        pushes="m < 3",
    ),
    "bytes that are widened first": example(
        "for i in range(len(x)):\n    out[i] = (int(x[i]) - int(y[i])) // 2",
        x="array(n, dtype='u1')",
        y="array(n, dtype='u1')",
        out="array(n)",
    ),
    "a count of 8 bits": example(
        """
        count = np.uint8(len(x) - 3)
        for i in range(count):
            x[i : i + 2] = y[i + 1 : i + 3] * 2
        """,
        x="array(n + 3)",
        y="array(n + 3)",
    ),
    "a part of a statement": example("print(end=str(np.sum((x - y) ** 2))[:0])", **VECTORS),
    "Python's division raises": example(
        "x[:] = y * (1 / step) + y / step", **VECTORS, step="float(n - 1)"
    ),
}
