"""Our speed beside the peers' and bare NumPy's, in one run. Start it with `benchmarks/run_peers`.

Each peer's numbers are checked against ours before it is timed.
"""

from timing import header, race, report, seconds, shown  # isort: skip

from functools import partial

import jax
import noisyopt
import numpy as np
import peer_meshes
import peer_sampling
import tensorflow as tf
from numpy.testing import assert_allclose
from peer_circuits import ETA, PHOTONS, piquasso_hinge, piquasso_moments, walrus_moments
from scipy import special
from statsmodels.robust import norms, scale

import slaen_sf as sl
from slaen_sf.optimize import lbfgs
from slaen_sf.optimize.loops import TensorLoop
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ModelRun

import strawberryfields as sf

NET = sl.SensorNetwork(PHOTONS, transmissivity=ETA)
STOCK = NET.replace(backend=sf.Engine("gaussian"))
RNG = np.random.default_rng(0)


def samplers(w, X):
    """For each peer, a function from weights and a batch to one shot per sample."""

    def sampler(moments):
        assert_allclose(np.broadcast_arrays(*moments(w, X)), NET.moments(w, X), atol=1e-9)

        def shots(w, X):
            mean, variance = moments(w, X)
            return np.asarray(mean) + np.sqrt(np.asarray(variance)) * RNG.standard_normal(len(X))

        return shots

    return {"The Walrus": sampler(walrus_moments), "Piquasso + JAX": sampler(jax.jit(piquasso_moments))}


def stock_seconds_per_shot(w, x):
    state = sf.Engine("gaussian").run(NET.program(w, x), shots=None).state
    gain = NET.setting(w).gain / 2
    assert_allclose(np.array(state.quad_expectation(0)) * [gain, gain**2], NET.moments(w, x), atol=1e-9)
    return race({"stock": lambda: STOCK.measure(w, x)}, rounds=3)["stock"]


def new_weights(m):
    X, _, w = sl.datasets.hyperplane(m, rng=m)
    peers = samplers(w, X)
    times = race(
        {
            "ours": lambda: NET.measure(w, X, RNG),
            "floor": lambda: X @ w + 0.3 * RNG.standard_normal(len(X)),
            "The Walrus": partial(peers["The Walrus"], w, X),
            "Piquasso + JAX": partial(peers["Piquasso + JAX"], w, jax.numpy.asarray(X)),
        },
        rounds=25,
    )
    report(
        f"A. New weights, 1000 samples, M = {m}", times | {"stock": 1000 * stock_seconds_per_shot(w, X[0])}
    )


def gradient_step(m):
    X, y, w = sl.datasets.hyperplane(m, 256, rng=m)
    theta, y = np.append(w, 0.1), y.astype(float)
    exact = Hyperplane(Meter(sl.SimulatedInstrument(NET, X), NET, ModelRun()), y, 0.0).on_tensors(None, RNG)
    *simulation, center, spread, signs, shares, penalty = map(tf.constant, exact.constants)
    with tf.GradientTape() as tape:
        tape.watch(tensor := tf.constant(theta))
        cost = exact.function(tensor, *simulation, 0 * center, spread / spread, signs, shares, penalty)
    gradient, on_device = jax.jit(jax.grad(piquasso_hinge)), (jax.numpy.asarray(X), jax.numpy.asarray(y))
    assert_allclose(gradient(theta, X, y), tape.gradient(cost, tensor), atol=1e-9)

    def floor():
        length = np.sqrt(w @ w)
        z = (1 - y * (X @ w)) / (0.3 * length)
        return np.exp(-z * z / 2).mean() * w / length - (y * special.ndtr(z)) @ X / len(X)

    peer_steps, steps = (10 if m > 10 else 500), 2000

    @jax.jit
    def loop(theta, X, y):
        return jax.lax.fori_loop(0, peer_steps, lambda _, theta: theta - 0.1 * gradient(theta, X, y), theta)

    # The loop of sl.Gradient(), kept from stopping when it has converged.
    ours, start = TensorLoop(lbfgs.step, exact, np.inf), lbfgs.begin(exact.start)
    tracing = seconds(lambda: ours(start, 1))
    times = race(
        {
            "ours": lambda: ours(start, steps),
            "floor": floor,
            "Piquasso + JAX": lambda: np.asarray(gradient(theta, *on_device)),
            "the same in a JAX loop": lambda: np.asarray(loop(theta, *on_device)),
        }
    )
    times["ours"] /= steps
    times["the same in a JAX loop"] /= peer_steps
    report(f"C. Gradient step, 256 samples, M = {m}", times, f". Our tracing and compiling: {shown(tracing)}")


def spsa_step(batch):
    X, y, w = sl.datasets.hyperplane(10, rng=0)
    svm = sl.SensorSVM(NET, trainer=sl.SPSA(batch_size=batch), shots=2 * batch * 5000, random_state=0).fit(
        X, y
    )
    samples, labels = X[:batch], y[:batch]  # a gift to the peer: it never draws a new batch

    def driven(shots):
        def cost(theta):
            return np.maximum(1 - labels * (shots(theta[:-1], samples) + theta[-1]), 0).mean()

        return lambda: noisyopt.minimizeSPSA(cost, np.append(w, 0), niter=500, paired=False, a=0.1, c=0.1)

    peers = {f"noisyopt + {name}": driven(shots) for name, shots in samplers(w, samples).items()}
    times = race({"ours": lambda: svm.fit(X, y)} | peers)
    steps = dict.fromkeys(peers, 500) | {"ours": svm.history_.step.iloc[-1]}
    report(
        f"D. SPSA step, M = 10, batch of {batch}", {name: time / steps[name] for name, time in times.items()}
    )


def bisquare():
    runs = RNG.standard_normal((500, 2500)) + 5 * (RNG.random((500, 2500)) < 0.1)

    def statsmodels():
        found = []
        for block in np.split(runs, 50):
            start = np.median(block, 1)
            spread = scale.mad(block.T - start, center=0.0)
            found.append(norms.estimate_location(block.T, spread, norms.TukeyBiweight(4.68), initial=start))
        return np.concatenate(found)

    assert_allclose(statsmodels(), sl.robust.location(runs, "bisquare").value, atol=1e-5)
    report(
        "E. Bisquare, 500 runs of 2500",
        race({"ours": lambda: sl.robust.location(runs, "bisquare"), "statsmodels": statsmodels}),
    )


if __name__ == "__main__":
    header("Task", "Ours", "Faster than the best peer", "Over NumPy's floor", "Peers")
    for task, sizes in (
        (new_weights, (3, 10, 100)),
        (gradient_step, (3, 10, 100)),
        (spsa_step, (10, 128, 1000)),
    ):
        for size in sizes:
            task(size)
    bisquare()
    peer_meshes.main()
    peer_sampling.main()
    peer_sampling.growth()
