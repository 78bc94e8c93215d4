"""Loops of every kind that must be batched, and loops that tempt a wrong patch."""

from ndprof.rules.rule import example

_INPUTS = {
    "x": "array(n)",
    "y": "array(n)",
    "w": "array(k)",
    "a": "array(n, k)",
    "b": "array(k, m)",
    "c": "array(n, m)",
    "square": "array(n, n)",
    "stack": "array(n, 3, 3)",
    "systems": "invertible(n, 3)",
    "points": "array(n, 3)",
    "codes": "indices(n, below=n)",
    "counts": "array(n, dtype='i8')",
    "pixels": "array(n, m, dtype='u1')",
    "single": "array(n, dtype='f4')",
    "pointers": "np.sort(np.abs(indices(m + 1, below=n)))",
    "optional": "array(n + 2) if n == 5 else None",
    "numbers": "array(n).tolist()",
    "vectors": "list(array(n, k))",
    "uneven": "[array(k if n == 5 else i + 1) for i in range(n)]",
    "cube": "array(n, m, k)",
    "scale": "number()",
    "size": "k",
    "huge": "7 if n == 5 else 2**63 - 2",
    "rng": "np.random.default_rng(1)",
}
_PREAMBLE = """
import itertools
import math
import random
import types

import scipy.fft
import scipy.special
import scipy.stats

def squared_distance(p, q):
    difference = p - q
    return difference @ difference

def ramp(value, knee=1.0):
    if value < 0:
        return 0.0
    if value < knee:
        return value * value / 2
    return value - knee / 2

def halve(row):
    row /= 2
"""


def _examples(text):
    """Each paragraph is a title and a function's body, whose parameters are the inputs it names."""
    found = {}
    for paragraph in text.strip().split("\n\n"):
        title, _, code = paragraph.partition("\n")
        words = set("".join(each if each.isalnum() else " " for each in code).split())
        inputs = {name: made for name, made in _INPUTS.items() if name in words}
        found[title.removeprefix("# ")] = example(code, _PREAMBLE, **inputs)
    return found


LOOPS = _examples("""
# matrix product
for i in range(len(a)):
    for j in range(b.shape[1]):
        s = 0.0
        for l in range(a.shape[1]):
            s += a[i, l] * b[l, j]
        c[i, j] = s

# rows of rows
for i, row in enumerate(a):
    for j in range(len(row)):
        a[i][j] = row[j] * w[j] + i

# ndindex
for i, j in np.ndindex(c.shape):
    c[i, j] += x[i] * j

# product of ranges
for i, j in itertools.product(range(len(x)), range(len(w))):
    a[i, j] = x[i] - w[j]

# backwards in steps
for i in range(len(x) - 1, -1, -2):
    y[i] = x[i] ** 2

# reversed
for i in reversed(range(len(x))):
    y[len(x) - 1 - i] = x[i]

# wrapped indices
for i in range(len(x)):
    y[i] = x[i - 1] + x[(i + 1) % len(x)]

# reads ahead of its writes
for i in range(len(x) - 1):
    x[i] = x[i + 1] * 2

# red before black
for i in range(1, len(x) - 1, 2):
    x[i] = x[i - 1] + x[i + 1]

# triangle
total = 0.0
for i in range(len(points)):
    for j in range(i + 1, len(points)):
        total += squared_distance(points[i], points[j])
return total

# forces on both of a pair
force = np.zeros_like(points)
for i in range(len(points)):
    for j in range(i):
        d = points[i] - points[j]
        force[i] += d
        force[j] -= d
return force

# rank-one updates
for l in range(a.shape[1]):
    c += np.outer(a[:, l], b[l])

# sum of two products
for l in range(a.shape[1]):
    y += a[:, l] * scale * w[l] + a[:, l] * b[l, 0]

# attributes
grid = types.SimpleNamespace(old=x, new=y, rate=scale)
for i in range(1, len(grid.old)):
    grid.new[i] = grid.rate * grid.old[i - 1]

# helper with early returns
for i in range(len(x)):
    y[i] = ramp(x[i])

# helper that writes
for row in a:
    halve(row)

# escape times
def escape_time(start, limit):
    z = 0j
    for turn in range(limit):
        if abs(z) > 2:
            return turn
        z = z * z + start
    return limit
for i in range(len(x)):
    counts[i] = escape_time(complex(x[i], y[i]) / 4, 6)

# while
for i in range(len(x)):
    value, steps = abs(x[i]), 0
    while value > 0.5 and steps < 5:
        value /= 2
        steps += 1
    counts[i] = steps

# counter after a break
for i in range(len(a)):
    for j in range(a.shape[1]):
        if a[i, j] > 2:
            break
    counts[i] = j

# math raises
for i in range(len(x)):
    y[i] = math.sqrt(x[i]) + math.log(x[i] + 1)

# math overflows
for i in range(len(x)):
    y[i] = math.exp(-300 * x[i])

# Python divides by zero
for i in range(len(x)):
    y[i] = 1 / float(x[i])

# histogram
bins = np.zeros(5, int)
for value in x:
    slot = int(value)
    if 0 <= slot < 5:
        bins[slot] += 1
return bins

# guard on the index
for i in range(len(x)):
    if i + 1 < len(x) and x[i + 1] > x[i]:
        y[i] = x[i + 1]

# bytes that wrap, and integers that do not
for i in range(len(pixels)):
    for j in range(pixels.shape[1]):
        c[i, j] = 0.5 * (pixels[i, j] + pixels[i, 0]) + int(pixels[i, j]) * 300

# integers that no longer fit
for i in range(len(pixels)):
    for j in range(pixels.shape[1]):
        pixels[i, j] = int(pixels[i, j]) + 100

# single precision
out = []
for i in range(len(single)):
    out.append(single[i] * i * 0.1)
return out

# product, extremes and count
product, top, low, hits = 1.0, -np.inf, 9.0, 0
for value in x:
    product *= value
    top = max(top, value)
    if value < low:
        low = value
    if value > 1:
        hits += 1
return product, top, low, hits

# mean of some
total, hits = 0, 0
for value in x:
    if value > 1:
        total += value
        hits += 1
return total / hits

# nearest of each
for i in range(len(x)):
    best, where = np.inf, -1
    for j in range(len(w)):
        d = abs(x[i] - w[j])
        if d < best:
            best, where = d, j
    counts[i] = where

# flag
found = False
for i in range(len(x)):
    if x[i] == y[i] or x[i] > 3:
        found = True
return found

# best split
for j in range(1, len(square)):
    for l in range(1, j):
        square[0, j] = max(square[0, j], square[0, l] + square[l, j])

# rows by label
sums = np.zeros_like(a)
for label, row in zip(codes, a):
    sums[label] += row
return sums

# last write wins
for i in range(len(x)):
    y[codes[i]] = x[i]

# running total
total = 0.0
for i in range(len(x)):
    total += x[i]
    y[i] = total / (i + 1)
return total

# running total in an array
for i in range(1, len(x)):
    y[i] = y[i - 1] + scale * x[i]

# compaction
used = 0
for value in x:
    if value > 1:
        y[used] = value
        used += 1
return used

# moving average
for i in range(len(x) - size + 1):
    y[i] = x[i : i + size].mean()

# pooling
out = np.zeros((len(c) // 2, c.shape[1] // 2))
for i in range(len(out)):
    for j in range(out.shape[1]):
        out[i, j] = np.max(c[2 * i : 2 * i + 2, 2 * j : 2 * j + 2])
return out

# overlap and add
out = np.zeros(len(a) + a.shape[1])
for i in range(len(a)):
    out[i : i + a.shape[1]] += a[i]
return out

# chunks with a short last one
means = []
for start in range(0, len(x), 2):
    means.append(x[start : start + 2].mean())
return means

# compressed rows
out = np.empty(len(pointers) - 1)
for i in range(len(out)):
    columns = codes[pointers[i] : pointers[i + 1]]
    out[i] = x[pointers[i] : pointers[i + 1]] @ y[columns]
return out

# compressed rows by element
out = np.zeros(len(pointers) - 1)
for i in range(len(out)):
    for p in range(pointers[i], pointers[i + 1]):
        out[i] += x[p] * y[codes[p]]
return out

# linear algebra
for i in range(len(systems)):
    points[i] = np.linalg.solve(systems[i], points[i]) * np.linalg.det(systems[i])
    y[i] = np.trace(np.linalg.inv(systems[i]) @ stack[i].T)

# spectra
spectra = []
for row in a:
    spectra.append(np.abs(np.fft.fft(row - row.mean())))
return np.array(spectra)

# vectors from numbers
for i in range(len(points)):
    px, py, pz = points[i]
    turn = np.array([[np.cos(pz), -np.sin(pz)], [np.sin(pz), np.cos(pz)]])
    points[i, :2] = turn @ [px, py]
    y[i] = np.cross(stack[i, 0], stack[i, 1]).sum() + np.einsum("ij,ij->", stack[i], stack[i])

# a vector for each pass
for i in range(len(points)):
    pull = np.zeros(3)
    for j in range(len(points)):
        pull += points[j] - points[i]
    stack[i, 0] = pull

# look-ups and special functions
for i in range(len(x)):
    y[i] = np.interp(x[i], [0, 1, 2], [1, 4, 9]) + scipy.special.erf(x[i]) + np.clip(x[i], 1, 2)

# one draw a pass
for i in range(len(x)):
    if x[i] > 1:
        y[i] = rng.normal(x[i], 2.0)

# two like draws a pass
inside = 0
for _ in range(len(x)):
    u = np.random.rand()
    v = np.random.rand()
    if u * u + v * v < 1:
        inside += 1
return inside

# a row of draws a pass
for i in range(len(a)):
    a[i] += rng.integers(0, 5, size=a.shape[1])

# pairs in a list
pairs = []
for i in range(len(x)):
    for j in range(len(w)):
        if x[i] > w[j]:
            pairs.append((i, j, x[i] - w[j]))
return pairs

# sum inside
for i in range(len(a)):
    y[i] = sum(a[i, j] * w[j] for j in range(len(w))) + max([a[i, j] for j in range(len(w))])

# recurrence along each row
for i in range(len(a)):
    level = 0.0
    for t in range(a.shape[1]):
        level = 0.9 * level + a[i, t]
        a[i, t] = level

# totals in attributes
state = types.SimpleNamespace(total=0.0, hits=0, sums=np.zeros(3))
for i in range(len(x)):
    state.total += x[i]
    state.sums += points[i]
    if x[i] > 1:
        state.hits += 1
return state

# an append in each branch
out = []
for value in x:
    if value > 2:
        out.append(value - 2)
    elif value > 1:
        out.append(value * 2)
    else:
        out.append(-value)
return out

# neighbours
out = np.zeros_like(c)
for i in range(len(c)):
    for j in range(c.shape[1]):
        for di in (-1, 0, 1):
            for dj in (-1, 0, 1):
                if di or dj:
                    out[i, j] += c[(i + di) % len(c), (j + dj) % c.shape[1]]
return out

# steps in a list
steps = [(0, 1), (1, 0), (0, -1)]
out = np.zeros_like(c)
for i in range(len(c)):
    for j in range(c.shape[1]):
        for di, dj in steps:
            if 0 <= i + di < len(c) and 0 <= j + dj < c.shape[1]:
                out[i, j] += c[i + di, j + dj]
return out

# successive pairs
total = 0.0
for p, q in zip(points[:-1], points[1:]):
    total += np.linalg.norm(q - p)
return total

# arrays of two types
for values in (x, single):
    for i in range(len(values)):
        y[i] += values[i] * 2

# checks
for i in range(len(x)):
    assert x[i] != 0, "a zero"
    y[i] = 1 / x[i]

# raises
for i in range(len(x)):
    if x[i] < 0:
        raise KeyError("negative")
    y[i] = np.sqrt(x[i])

# a tuple of indices
for position in np.ndindex(c.shape):
    c[position] = c[position] * position[1]

# a tuple beside a row
weights = tuple([1.0, 0.0, 2.0])
for i, point in enumerate(points):
    y[i] = np.dot(weights, np.maximum(point, weights) * weights)

# floats too large for 64 bits
for i in range(len(x)):
    whole = int(x[i] * 1e19)
    counts[i] = whole % 7
    y[i] = whole / 3e19 + max(0, min(whole, 5))

# a factorisation, by columns
lower = np.eye(len(x)) * 90 + np.abs(square)
for i in range(len(lower)):
    for j in range(i):
        lower[i, j] -= lower[i, :j] @ lower[j, :j]
        lower[i, j] /= lower[j, j]
    lower[i, i] = np.sqrt(lower[i, i] - lower[i, :i] @ lower[i, :i])
return lower

# names that live on
for i in range(len(x)):
    twice = 2 * x[i]
    y[i] = twice
return twice if len(x) else None, i if len(x) else None

# the rows of a triangle
for i in range(len(a)):
    square[i, : i + 1] *= scale
    for l in range(a.shape[1]):
        square[i, : i + 1] += scale * a[i, l] * a[: i + 1, l]

# a symmetric table
for i in range(len(a) - 1):
    square[i + 1 :, i] = square[i, i + 1 :] = a[i + 1 :] @ a[i] / 2

# a triangle times a matrix
for i in range(len(c)):
    for j in range(c.shape[1]):
        c[i, j] += np.dot(square[i + 1 :, i], c[i + 1 :, j])

# sums of what came before
for i in range(len(x)):
    y[i] = (x[:i] * square[i, :i]).sum() + square[i, i:] @ x[i:]

# a triangle that is added to
for i in range(len(c)):
    for j in range(c.shape[1]):
        pixels[i, j] = 1
        x[:i] += c[i, j] * square[i, :i]

# an inner range that moves
for i in range(len(x) - size):
    for j in range(i, i + size):
        y[i] += x[j] * w[j - i]

# time warping
cost = np.full((len(x) + 1, len(w) + 1), np.inf)
cost[0, 0] = 0
for i in range(1, len(x) + 1):
    for j in range(1, len(w) + 1):
        step = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
        cost[i, j] = abs(x[i - 1] - w[j - 1]) + step
return cost

# a sweep with corners
for i in range(1, len(c) - 1):
    for j in range(1, c.shape[1] - 1):
        c[i, j] = (c[i - 1, j + 1] + c[i + 1, j - 1] + c[i, j - 1] + c[i, j + 1]) / 4

# intervals from short to long
count = len(x)
best = np.zeros((count, count))
for i in range(count - 1, -1, -1):
    for j in range(i + 1, count):
        best[i, j] = x[i] - x[j]
        for l in range(i, j):
            best[i, j] = max(best[i, j], best[i, l] + best[l + 1, j])
return best

# the highest so far
for i in range(len(x)):
    y[i] = x[i] - np.max(x[: i + 1]) + x[i:].mean() + counts[:i].sum()

# draws inside a recurrence
for i in range(len(a)):
    for t in range(1, a.shape[1]):
        a[i, t] = a[i, t - 1] ** 2 / 9 + rng.normal(0, 2) * rng.normal(0, 2)

# a list of numbers
total = 0.0
for i, value in enumerate(numbers):
    y[i] = value * x[i]
    total += math.tanh(value)
return total

# a list of arrays
out = []
for vector in vectors:
    out.append(vector @ w / np.linalg.norm(vector))
return out

# distributions
for i in range(len(x)):
    y[i] = scipy.stats.norm.logpdf(x[i], scale=2.0) + scipy.special.gammaln(i + 1)
    x[i] = scipy.special.logsumexp(a[i])

# a scratch vector
scratch = np.empty(a.shape[1])
for i in range(len(a)):
    for j in range(a.shape[1]):
        scratch[j] = a[i, j] * w[j]
    y[i] = scratch @ scratch

# a scratch vector that the caller sees
for i in range(len(x)):
    w[0] = x[i]
    w[1] = 1.0
    w[2] = x[i] ** 2
    y[i] = np.linalg.norm(w)

# one system for many right sides
for i in range(len(points)):
    points[i] = np.linalg.solve(np.eye(3) + 1, points[i])
    y[i] = np.polyfit([1.0, 2.0, 4.0], stack[i, 0], 1)[0]

# windows that the edges cut short
for i in range(len(x)):
    near = x[max(0, i - size) : i + size + 1]
    y[i] = near.mean() + np.sqrt(np.abs(near)).max() + len(near)

# a box at the edges of an image
out = np.zeros(c.shape)
for i in range(len(c)):
    for j in range(c.shape[1]):
        out[i, j] = c[max(i - 1, 0) : min(i + 2, len(c)), max(j - 1, 0) : j + 2].sum()
return out

# the cheapest of those above
for i in range(1, len(c)):
    for j in range(c.shape[1]):
        left = max(j - 1, 0)
        c[i, j] += c[i - 1, left + np.argmin(c[i - 1, left : j + 2])]

# what a mask picks
for i in range(len(a)):
    picked = a[i][a[i] > 0.5]
    if len(picked):
        y[i] = (picked * 2).std() + picked.min() + a[x > x[i]].sum(axis=0).sum()

# a counter of two loops
out, row = np.zeros((c.size, 3)), 0
for i in range(len(c)):
    for j in range(c.shape[1]):
        out[row] = points[i] * c[i, j]
        row += 1
return out, row

# the last of several stores
for i in range(len(c)):
    for j in range(c.shape[1]):
        square[codes[i], pixels[i, j] % len(c)] = c[i, j]

# a list of lists is filled
grid = [[0.0] * len(w) for _ in range(len(x))]
for i in range(len(x)):
    for j in range(len(w)):
        grid[i][j] = math.hypot(x[i], w[j])
return grid

# pairs
total = 0.0
for i, j in itertools.combinations(range(len(points)), 2):
    total += squared_distance(*stack[i, :2]) * x[j]
return total

# transforms
for i in range(len(stack)):
    points[i] = scipy.fft.dct(stack[i, 0], norm="ortho") + np.average(stack[i, 1])

# a mask is stored to
for i in range(len(a)):
    row = a[i] - x[i]
    row[row < 0] = 0
    y[i] = row @ w

# sums and means of groups
means, sums = np.zeros((7, a.shape[1])), np.zeros(7)
for label in range(1, 7):
    mask = counts == label
    sums[label] = x[mask].sum() + mask.sum() + c[pixels == label - 1].sum()
    if mask.any():
        means[label] = a[mask].mean(axis=0)
return means, sums

# a sweep that measures its change
change = 0.0
for i in range(1, len(c)):
    for j in range(1, c.shape[1]):
        old = c[i, j]
        c[i, j] = (c[i - 1, j] + c[i, j - 1]) / 2
        change = max(change, abs(c[i, j] - old))
return change

# backwards through an array
total = 0.0
for i, value in enumerate(reversed(x)):
    total += value
    y[i] = total

# every element with its place
out = c * 0
for (i, j), value in np.ndenumerate(c):
    out[i, j] = math.erf(value) * i + divmod(j, 3)[1]
return out

# resampling
medians = []
for _ in range(size):
    medians.append(np.median(rng.choice(x, size=len(x))))
return medians

# all that are asked
for i in range(len(a)):
    counts[i] = all(math.sqrt(a[i, j] + 2) > 1.8 for j in range(a.shape[1])) or np.allclose(a[i], w)
    y[i] = np.vstack([a[i], w]).max()
""")
COMPREHENSIONS = _examples("""
# sum
return sum(p * q for p, q in zip(x, y))

# sum of some
return sum(x[i] for i in range(len(x)) if y[i] > 1)

# max
return max(abs(x[i] - y[i]) for i in range(len(x)))

# two levels
return [math.hypot(x[i], w[j]) for i in range(len(x)) for j in range(len(w))]

# table
return np.array([[squared_distance(p, q) for q in points] for p in points])
""")
FUNCTIONS = _examples("""
# vectorize
return np.vectorize(ramp)(c)

# vectorize with a number
return np.vectorize(lambda u, v, s: math.hypot(u, v) * s)(x, y, 2.0)

# along columns
return np.apply_along_axis(lambda column: np.sort(column) / column.sum(), 0, a)

# along the middle of three axes
return np.apply_along_axis(lambda line: np.cumsum(line) - line.max(), 1, cube)

# numbers along the first of three axes
return np.apply_along_axis(lambda line: line.max() - line.min(), 0, cube)

# vectorize to floats, of an expression
return np.vectorize(lambda v: 0 if v < 2 else v, otypes=[float])(c * 2)
""")
SEQUENTIAL = _examples("""
# division by an element
for i in range(1, len(x)):
    y[i] = (np.exp(x[i]) - scale * y[i - 1]) / (x[i] - y[i - 1])

# state that lives on
state = 0
for value in x:
    state = 0.5 * state + np.clip(np.sin(value) ** 2, -scale, scale)
return state, 1 / (state + len(x))

# along a row
for i in range(len(a)):
    for j in range(1, a.shape[1]):
        a[i, j] += np.maximum(a[i, j - 1], np.abs(w[j]))
        a[i, j] /= 9.0

# collected
level, levels = x.sum(), []
for i in range(len(x)):
    noise = 2 * x[i] + rng.normal()
    level = level / 2 + noise
    levels.append(level)
return levels

# limits that are literals
for i in range(1, len(x)):
    y[i] = np.clip(np.maximum(y[i - 1], 0.5) - np.sin(x[i]), -1, 2.0)
""")
SELECTIVE = _examples("""
# a few passes do something
level, log = 0.0, {}
for i in range(1, len(x)):
    rise = x[i] - x[i - 1]
    if rise > 0.5:
        level = level / 2 + rise
        log[i] = level
return log

# first hit
where = None
for i in range(len(x) - 1):
    if abs(x[i + 1] - y[i]) > 1:
        where = i
        break
return where

# returns the first hit
for i, value in enumerate(x):
    if value > 3:
        return i, value
""")
TRAPS = _examples("""
# a generator beside an array
total = 0.0
items = iter(list(y))
for first, second in zip(x, items):
    total += first * second
return total

# a list that becomes two arrays
rows = []
for row in a:
    rows.append(row * 2)
first, second = np.asarray(rows), np.asarray(rows)
first += 1
return second

# the best row is written to afterwards
least, best = np.inf, np.zeros(1)
for row in a:
    if row.sum() < least:
        least = row.sum()
        best = row
best *= 2

# a short range that starts far out
start = 3 if len(x) == 5 else 2**40
for i in range(start, start + len(x)):
    x[i - start] = i * i % 7

# Python's own random numbers
random.seed(1)
for i in range(len(x)):
    x[i] = random.uniform(0, 1)

# an array that may be None
for i in range(len(x)):
    if optional is not None:
        x[i] += optional[i : i + 2].max()

# an array that may be None, in a recurrence
for i in range(1, len(x)):
    x[i] += 0.5 * x[i - 1]
    if optional is not None:
        x[i] *= optional[i]

# a target that defaults to the source
if optional is None:
    optional = x
for i in range(1, len(x)):
    optional[i] = x[i - 1] + 1

# a view under a second name
backwards = x[::-1]
source = backwards
for i in range(len(x)):
    x[i] = source[i] + 1

# an item that an earlier pass wrote
for i, item in enumerate(x):
    change = np.sin(item) * np.cos(item)
    x[(i + 1) % len(x)] += change

# a check before the work
state = 0.0
for i in range(len(x)):
    if x[i] <= 0:
        raise KeyError
    level = math.log(x[i])
    state = np.tanh(state + level)
return state

# an index error that ends the loop
try:
    for i in range(len(x)):
        x[i] += w[i]
except IndexError:
    pass

# reads what the pass before wrote
for i in range(1, len(x)):
    x[i] = x[i - 1] * x[i - 1]

# through a view
behind = x[:-1]
for i in range(1, len(x)):
    x[i] = behind[i - 1] / 2

# an index that wraps onto a written element
for i in range(len(x)):
    x[i] = x[-1] + x[0]

# a row that changes after it was named
for i in range(len(a)):
    row, first = a[i], a[i, 0]
    a[i, 0] = 5
    y[i] = row[0] + first

# an array that only another input changes
column, total = a[:, 0], 0.0
for i in range(len(a)):
    total += column.sum()
    if x[i] < 0:
        a *= 0.5
return total

# an array that only another input reads
alias = y[::-1]
for i in range(len(x)):
    y[i] = x[i]
    if x[i] < 0:
        a[i] = alias.sum()

# a dict's keys inside
weights = {1: 2.0, 0: 3.0}
for i in range(len(x)):
    for key in weights:
        y[i] = y[i] * 2 + key

# a search that stops before its index is out of range
for i in range(len(x)):
    if x[i + 1] > x[i] - 9:
        return i

# a setting that is None
limit = None if len(x) < 9 else 2.0
for i, value in enumerate(x):
    if limit is not None and value > limit:
        value = limit
    y[i] = value if limit is None else limit

# a vector that only another input makes
for i in range(len(points)):
    if x[i] < 0:
        points[i] = np.ones(3) * y[i]

# a product of matrices onto its own place
for i in range(len(stack)):
    stack[i] = stack[i] @ systems[i]

# floats added to a row of integers
table = np.zeros(a.shape, int)
for i in range(len(a)):
    table[i] = table[i] + a[i]
return table

# what a handler finds
try:
    for i in range(len(x)):
        y[i] = math.sqrt(x[i])
except ValueError:
    return i

# a list at first, and an array later
holder = types.SimpleNamespace()
holder.data = [1.0 for _ in x]
for _ in range(2):
    for i in range(len(x)):
        y[i] += holder.data[i] * 2
    holder.data = np.array(holder.data)

# a triangle that needs the row above, to the right
for i in range(1, len(square)):
    for j in range(i):
        square[i, j] = (square[i, :j].sum() + square[i - 1, j + 1]) / 90
    square[i, i] /= 2

# a triangle whose rows end by reading the next
for i in range(len(square) - 1):
    for j in range(i):
        square[i, j] -= square[i, :j].sum() / 90 + square[j, j]
    square[i, i] = square[i + 1, 0]

# a list in one call of two
def add(items):
    for i, item in enumerate(items):
        y[i] += item * 2
for given in (x, tuple(x)):
    add(given)

# swaps
for i in range(len(x)):
    x[i], x[codes[i]] = x[codes[i]], x[i]

# transposes in place
for i in range(len(square)):
    for j in range(len(square)):
        square[i, j] = square[j, i]

# a buffer that passes share
buffer = np.zeros(a.shape[1])
for i in range(len(a)):
    buffer[:] = a[i] * 2
    y[i] = buffer.sum()

# truncates in each pass
for i in range(len(x)):
    counts[0] += x[i] / 2

# a list beside an array
for i, (p, q) in enumerate(zip(x, y.tolist())):
    counts[i] = p * 2 > q * 2

# draws that take turns
for i in range(len(x)):
    y[i] = rng.normal() * rng.uniform()

# a draw in some passes of a recurrence
for i in range(len(a)):
    for t in range(1, a.shape[1]):
        if t != size:
            a[i, t] = a[i, t - 1] ** 2 + rng.normal()

# Python integers that outgrow 64 bits
total = 0
for i in range(len(x)):
    total += (i + 10**18) * 1000 + int(x[i] > 0)
return total

# types that differ between passes
out = []
for value in x:
    out.append(0 if value < 2 else value)
return out

# the first result decides the dtype
return np.vectorize(lambda v: 0 if v < 2 else v)(x)

# views in a list
rows = []
for i in range(len(a)):
    rows.append(a[codes[i]])
a += 1
return rows

# NaN wins only when it comes first
top = 0.0
for value in x:
    top = max(value, top)
return top

# a large Python integer that is only added
for i in range(len(x)):
    y[i] = (huge + i) % 7 + x[i]

# a large multiplier in an index
for i in range(len(x)):
    y[i] = x[(huge * i + 1) % len(x)]

# a range that starts far out
for i in range(huge, huge + len(x)):
    y[i % len(y)] = x[0] + i % 5

# a float that gives a large integer
far = float(huge)
for i in range(len(x)):
    y[i] = (int(far) + i) % 7 + x[i]

# one list under two names
low = []
high = low if len(x) != 5 else []
for value in x:
    low.append(value - 1)
    high.append(value + 1)
return low, high

# a list that is read under another name
out = [1.0]
seen = out if len(x) != 5 else [1.0]
for value in x:
    out.append(value * len(seen))
return out

# None where the inner range is empty
count = 2 if len(x) == 5 else 0
for i in range(len(x)):
    for j in range(count):
        x[i] += optional[j]

# None where the outer range is empty
given = y if len(x) == 5 else None
for i in range(len(x) if len(x) == 5 else 0):
    x[i] = 2 * given[i]

# a number in one call and an array in another
def weighted(factor):
    total = 0.0
    for i in range(len(x)):
        total += np.sum(x[i] * factor)
    return total
return [weighted(each) for each in (w, 2.0)]

# a power that overflows
for i in range(len(x)):
    y[i] = (float(x[i]) * (1e200 if len(x) == 3 else 1.0)) ** 2

# a square of what is a Python float at first
state = 1e200 if len(x) == 3 else 0.5
for i in range(len(x)):
    state = x[i] - state**2 / 100
    y[i] = state

# a caller goes on after an error
def fill():
    for i in range(len(x)):
        y[i] = math.sqrt(x[i])
try:
    fill()
except ValueError:
    pass

# a list holds an array that changes
both, out = [x, y], []
for i in range(len(w)):
    out.append(np.tanh(both).sum())
    x[:1] = w[i]
return out

# arrays of several lengths in a list
return [np.sum(each * 2) for each in uneven]

# arrays in a list that change
for vector in vectors:
    vector *= 2

# arrays in a list that are kept
kept = []
for vector in vectors:
    if vector.sum() > 1:
        kept.append(vector)
for vector in vectors:
    vector[:1] = 7
return kept

# a scratch vector that is only partly filled
for i in range(len(x)):
    w[0] = x[i]
    y[i] = w.sum()
    w[-1] += 1

# keys that change
for label in range(6):
    counts[counts == label] = label + 1

# a maximum beside a counter that lives on
i = -1
for i in range(len(x)):
    y[i] = max(y[i], x[i])
return i

# items that do not fit their array
colours = np.zeros((len(x), 2), np.uint8)
for i in range(len(x)):
    colours[i] = [int(pixels[i, 0]) * 20, 1]
return colours

# a selection protects a logarithm
for i in range(len(a)):
    y[i] = np.log(a[i][a[i] > 0]).sum()

# a scratch vector under a second name
last = None
for i in range(len(a)):
    w[:] = a[i] * 2
    y[i] = w.sum()
    last = w
return last is w

# an iterator over an array
items = reversed(x)
for i, value in enumerate(items):
    y[i] = 2 * value

# a choice from what changes
for i in range(len(x)):
    x[i] = rng.choice(x) + 1

# no times a NaN is not zero
for i in range(len(x)):
    y[i] = min(y[i], x[i] * 0)

# a scratch vector that is changed under a second name
for i in range(len(a)):
    w[:] = a[i]
    same = w
    same *= 2
""")
GROUPS = _examples("""
# means of groups
means = np.zeros((6, a.shape[1]))
for label in range(6):
    mask = counts == label
    if mask.any():
        means[label] = a[mask, :].sum(axis=0) / mask.sum()
return means

# rings
return [x[(low <= y) & (y < low + scale)].tolist() for low in w]

# new labels for an image
for old, new in enumerate(w):
    c[pixels == old] = new
""")
