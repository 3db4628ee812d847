import numpy as np
import pytest

from monitor.behavior.clusters import Clusters
from monitor.behavior.plane import Plane
from monitor.errors import MonitorError
from offline.training.kmeans import elbow, elbow_curve, fit_centres
from offline.training.matching import renumber


def blobs(sizes, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(12)[labels] + np.random.default_rng(seed).normal(0, 0.05, (len(labels), 12))
    return points.astype(np.float32), labels


@pytest.mark.parametrize("seed", range(3))
def test_assign_agrees_with_a_loop_and_skips_retired_clusters(seed):
    rng = np.random.default_rng(seed)
    centres, points = rng.normal(size=(5, 8)).astype(np.float32), rng.normal(size=(200, 8)).astype(np.float32)
    clusters, distances = Clusters(centres, list("abcde"), retired=[seed]).assign(points)
    for point, cluster, distance in zip(points, clusters, distances, strict=True):
        expected = min((np.linalg.norm(point - centres[number]), number) for number in range(5) if number != seed)
        assert (distance, cluster) == pytest.approx(expected, rel=1e-5)


def test_names_can_be_overridden_but_not_for_a_missing_cluster():
    clusters = Clusters(np.eye(2), ["fast", "slow"])
    assert clusters.named({1: "brokers"}).names == ["fast", "brokers"]
    with pytest.raises(MonitorError, match="no cluster 2"):
        clusters.named({2: "nobody"})


@pytest.mark.parametrize("kinds", [2, 4, 7, 12])
def test_the_elbow_finds_the_number_of_kinds(kinds):
    curve = elbow_curve(blobs([60] * kinds)[0], limit=16, seed=0)
    assert curve[0] == 1
    assert elbow(curve) == kinds


def test_the_elbow_is_not_hidden_by_a_large_first_step():
    assert elbow(np.array([1, 0.49, 0.33, 0.2, 0.09, 0.02, 0.02, 0.02, 0.02, 0.02])) == 6


def test_clusters_are_numbered_from_the_largest():
    assert fit_centres(blobs([20, 90, 50])[0], 3, seed=0).argmax(1).tolist() == [1, 2, 0]


def test_identical_windows_make_one_cluster():
    points = np.ones((30, 4), np.float32)
    assert len(fit_centres(points, elbow(elbow_curve(points, 5, 0)), 0)) == 1


def test_preferred_centres_win_a_near_tie_but_not_against_a_better_fit():
    points, _ = blobs([50, 50, 50])
    corners = np.eye(12, dtype=np.float32)
    for alone in range(3):  # Any two of three equal blobs can share a centre.
        preferred = np.array([corners[alone], (corners[:3].sum(0) - corners[alone]) / 2])
        assert fit_centres(points, 2, 0, preferred)[1].argmax() == alone
    stuck = np.array([points[0], points[1], (corners[1] + corners[2]) / 2])
    assert sorted(fit_centres(points, 3, 0, stuck).argmax(1)) == [0, 1, 2]


def test_renumbering_follows_the_windows():
    earlier, old = Clusters(np.zeros((3, 9)), list("abc")), np.repeat([0, 1, 2], 10)
    clusters, matches = renumber(np.eye(3), np.array([2, 0, 1])[old], earlier, old)
    assert clusters.names == list("abc")
    assert clusters.centres.argmax(1).tolist() == [2, 0, 1]
    assert [(match.status, match.overlap) for match in matches] == [("kept", 1)] * 3


def test_a_number_is_never_given_to_other_behaviour():
    """Cluster 0 splits 7 to 3, and cluster 1 is swallowed by the larger 2."""
    earlier, old = Clusters(np.zeros((3, 9)), list("abc")), np.repeat([0, 0, 1, 2], [7, 3, 2, 10])
    clusters, matches = renumber(np.eye(3), np.repeat([1, 0, 2, 2], [7, 3, 2, 10]), earlier, old)
    assert [(match.status, match.nearest) for match in matches] == [
        ("kept", 0),
        ("retired", 2),
        ("kept", 2),
        ("new", 0),
    ]
    assert clusters.assign(np.eye(3))[0].tolist() == [3, 0, 2]

    windows = np.repeat([0, 2, 3], 5)
    again, matches = renumber(np.eye(3), np.repeat([0, 1, 2], 5), clusters, windows)
    assert (again.numbers, again.retired) == ([0, 2, 3], [1])
    assert {match.status for match in matches} == {"kept"}


def test_a_window_is_placed_on_an_island_and_not_between_two():
    landmarks, labels = blobs([20, 20])
    plane = Plane(landmarks, np.array([[0, 0], [100, 100]], np.float32)[labels] + landmarks[:, 2:4])
    assert plane.place(landmarks) == pytest.approx(plane.places, abs=1e-2)
    halfway = plane.place((landmarks[:20] + landmarks[20:]) / 2)
    assert (np.abs(halfway - 50) > 49).all()
    assert plane.place(landmarks[:0]).shape == (0, 2)
