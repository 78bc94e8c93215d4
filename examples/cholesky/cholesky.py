"""A Cholesky factorisation that moves to an OpenCL device above a size threshold.

ndprof run cholesky.py      the profile of one small and one large factorisation
pytest                      the tests, which check the values and where they were computed
"""

import functools

import numpy as np
import pyopencl as cl
import pyopencl.array

#: Matrices with more rows than this go to the device.
THRESHOLD = 128

SOURCE = """
// Column k of the factor, from the columns before it. One work item for each row.
__kernel void column(__global const float *matrix, __global float *factor, int n, int k) {
    int row = get_global_id(0);
    if (row < k) return;
    float pivot = matrix[k * n + k], value = matrix[row * n + k];
    for (int j = 0; j < k; j++) {
        pivot -= factor[k * n + j] * factor[k * n + j];
        value -= factor[k * n + j] * factor[row * n + j];
    }
    factor[row * n + k] = value / sqrt(pivot);
}
"""


def cholesky(matrix):
    """Return the lower factor, in float32, of a symmetric positive definite matrix."""
    return on_device(matrix) if len(matrix) > THRESHOLD else on_host(matrix)


def on_host(matrix):
    return np.linalg.cholesky(np.asarray(matrix, np.float32))


def on_device(matrix):
    _, queue, column = device()
    size = len(matrix)
    given = cl.array.to_device(queue, np.ascontiguousarray(matrix, np.float32))
    factor = cl.array.zeros_like(given)
    for k in range(size):
        column(queue, (size,), None, given.data, factor.data, size, k)
    result = factor.get()
    if not (result.diagonal() > 0).all():
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return result


@functools.cache
def device():
    """Return the context, which some drivers need kept, with a queue and the kernel."""
    context = cl.create_some_context(interactive=False)
    column = cl.Program(context, SOURCE).build().column
    column.set_scalar_arg_dtypes([None, None, np.int32, np.int32])
    return context, cl.CommandQueue(context), column


def known_problem(size):
    """Return a well-conditioned matrix, and the factor that it was made from."""
    below = np.tril(np.random.default_rng(0).uniform(-1, 1, (size, size)), -1) / size**0.5
    factor = below + 2 * np.eye(size)
    return factor @ factor.T, factor


if __name__ == "__main__":
    for size in (THRESHOLD // 2, 4 * THRESHOLD):
        matrix, factor = known_problem(size)
        print(f"{size} rows: largest error {abs(cholesky(matrix) - factor).max():.1e}")
