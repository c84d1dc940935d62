"""Glitches are found in any share under a half, and data of any shape are left alone."""

import numpy as np
import pytest

import slaen_sf as sl
from slaen_sf.robust import glitches

N = 1000
SHARES = 0.001, 0.01, 0.03, 0.2, 0.4, 0.49

GLITCHES = {
    "-9999": lambda rng: (rng.normal(size=N), -9999),
    "9999 in counts": lambda rng: (rng.poisson(3, N), 9999),
    "1e30": lambda rng: (rng.uniform(size=N), 1e30),
    "an overload": lambda rng: (rng.normal(0, 1e-9, N), 9.9e37),
    "0 far below": lambda rng: (rng.normal(3000, 20, N), 0),
    "-1 far below": lambda rng: (rng.normal(20, 1, N).round(1), -1),
    "in a skewed column": lambda rng: (rng.lognormal(0, 1, N), -9999),
    "in a bimodal column": lambda rng: (rng.normal(50 * (rng.random(N) < 0.3)), -9999),
    "in a binary column": lambda rng: (rng.random(N) < 0.1, -9999),
    "two sentinels": lambda rng: (rng.normal(3000, 20, N), rng.choice([-9999, 65535], N)),
    "all different": lambda rng: (rng.normal(size=N), rng.uniform(1e3, 1e4, N) * rng.choice([-1, 1], N)),
    "of any size": lambda rng: (rng.normal(size=N), 10 ** rng.uniform(2, 30, N)),
    "a noisy sentinel": lambda rng: (rng.normal(size=N), rng.normal(-9999, 10, N)),
}
DATA = {
    "normal": lambda rng, n: rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "log-normal": lambda rng, n: rng.lognormal(0, 1, n),
    "very skewed": lambda rng, n: rng.lognormal(0, 2, n),
    "skewed counts": lambda rng, n: rng.lognormal(1, 1.5, n).round(),
    "rare counts": lambda rng, n: rng.poisson(0.1, n),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "binary": lambda rng, n: 5 * (rng.random(n) < 0.03),
    "noisy binary": lambda rng, n: rng.normal(5 * (rng.random(n) < 0.3), 0.005),
    "gain steps": lambda rng, n: rng.choice([1, 10, 100], n, p=[0.6, 0.3, 0.1]),
    "bimodal": lambda rng, n: rng.normal(30 * (rng.random(n) < 0.15)),
    "three modes": lambda rng, n: rng.normal(rng.choice([0, -80, 500], n, p=[0.6, 0.2, 0.2])),
    "far modes": lambda rng, n: rng.normal(rng.choice([0, 1000, 1600], n, p=[0.6, 0.2, 0.2])),
    "dark and bright": lambda rng, n: rng.poisson(np.where(rng.random(n) < 0.3, 10_000, 20)),
    "saturated": lambda rng, n: rng.normal(size=n).clip(-1, 0.5),
    "constant": lambda rng, n: np.full(n, 0.1),
}


@pytest.mark.parametrize("kind", GLITCHES)
def test_any_share_under_a_half_is_found(kind, rng):
    for share in SHARES:
        clean, wild = GLITCHES[kind](rng)
        hit = rng.permutation(N) < share * N
        column = np.where(hit, wild, clean).astype(float)[:, None]
        for labels in None, rng.integers(3, size=N):
            assert np.array_equal(glitches.find(column, labels)[:, 0], hit), share
            assert not glitches.trust(column, labels)[hit].any()
        scaled, wanted = (sl.Rescale.to_rms(rows, 0.5)(column[~hit]) for rows in (column, column[~hit]))
        assert scaled.std() == pytest.approx(wanted.std(), rel=0.1)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("n", [100, 1000, 10_000])
def test_data_are_no_glitches(kind, n, rng):
    table = np.transpose([DATA[kind](rng, n) for _ in range(20)]).astype(float)
    assert glitches.find(table).mean() < 1e-3 / 2
    assert glitches.find(table).any(0).mean() <= 0.05


@pytest.mark.parametrize("members", [2, 8, 300])
@pytest.mark.parametrize(("place", "noise"), [(1e5, 1), (500, 0), (0, 1e4)])
def test_a_distant_class_is_data_and_can_have_glitches(members, place, noise, rng):
    labels = np.arange(N) < members
    column = np.where(labels, rng.normal(place, noise, N), rng.normal(size=N))[:, None]
    assert not glitches.find(column, labels).any()
    hit = np.arange(N) % 20 == 9
    column[hit] = -1e30
    if noise or members < 10:
        assert np.array_equal(glitches.find(column, labels)[:, 0], hit)


def test_scaling_holds_if_every_column_has_glitches(rng):
    clean = rng.normal(3000, [20, 10, 5, 0], (N, 4))
    glitched = np.where(rng.random(clean.shape) < 0.4, -9999, clean)
    scaled, wanted = (sl.Rescale.to_rms(data, 0.5, each=False)(clean) for data in (glitched, clean))
    assert scaled.std(0) == pytest.approx(wanted.std(0), rel=0.1)
    assert scaled.mean(0) == pytest.approx(0, abs=0.15)


def test_more_glitches_than_a_learner_withstands_are_refused(rng):
    X = rng.normal(100, 1, (N, 3))
    X[:20, 1] = 0
    glitches.refuse_common(X)
    X[20:30, 2] = -9999
    with pytest.raises(ValueError, match=r"in 30 of its 1,000 rows"):
        glitches.refuse_common(X)


@pytest.mark.parametrize("kind", [sl.SensorSVM, sl.SensorPCA])
@pytest.mark.parametrize(("share", "value"), [(0.03, -9999), (0.45, 0)])
def test_a_model_refuses_an_array_with_common_glitches(kind, share, value, rng):
    X, y, _ = sl.datasets.hyperplane(3, N, rng=rng)
    X += 100
    X[: round(share * N), 1] = value
    with pytest.raises(ValueError, match="X has glitches"):
        kind(shots=2000).fit(X, y)
    sound = ~glitches.find(X).any(1)
    assert sound.sum() == N - round(share * N)
    assert kind(shots=2000, random_state=0).fit(X[sound], y[sound]).shots_used_


def test_values_that_only_look_like_glitches_can_be_trained_on_through_an_instrument():
    X, y, _ = sl.datasets.hyperplane(3, N, rng=0)
    X[:, 1] += 100
    X[: N // 10, 1] = 0
    with pytest.raises(ValueError, match=r"If those values are real, pass sl\.SimulatedInstrument"):
        sl.SensorSVM(shots=2000).fit(X, y)
    instrument = sl.SimulatedInstrument(sl.SensorNetwork(), X, rng=0)
    assert sl.SensorSVM(shots=2000, random_state=0).fit(instrument, y).coef_.shape == (1, 3)
