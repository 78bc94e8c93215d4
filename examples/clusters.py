"""Groups points by k-means, written as one would explain it."""

import numpy as np


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    labels = np.empty(len(points), dtype=int)
    for i in range(len(points)):
        distances = np.sum((centres - points[i]) ** 2, axis=1)
        labels[i] = np.argmin(distances)
    return labels


def group_means(points: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    sums = np.zeros((groups, points.shape[1]))
    for i in range(len(points)):
        sums[labels[i]] += points[i]
    return sums / np.bincount(labels, minlength=groups)[:, None]


def cluster(points: np.ndarray, groups: int, steps: int) -> np.ndarray:
    centres = points[:groups]
    for _ in range(steps):
        centres = group_means(points, nearest_centres(points, centres), groups)
    return centres


if __name__ == "__main__":
    points = np.random.default_rng(0).normal(size=(20_000, 3))
    print(f"spread of the centres {cluster(points, groups=8, steps=20).std():.6f}")
