"""Choose a few vectors that represent many."""

import torch
from torch import Tensor


def farthest_apart(points: Tensor, count: int) -> Tensor:
    """Take the two points farthest apart, and then each time the one farthest from those taken."""
    distances = torch.cdist(points, points)
    taken = [int(distances.amax(1).argmax())]
    while len(taken) < count:
        taken.append(int(distances[taken].amin(0).argmax()))
    return points[taken]


def cluster_centres(points: Tensor, count: int) -> Tensor:
    from sklearn.cluster import KMeans  # slow to import, and few calls get here

    search = KMeans(count, init=farthest_apart(points, count).numpy(), max_iter=100, tol=0)
    return torch.from_numpy(search.fit(points.numpy()).cluster_centers_)
