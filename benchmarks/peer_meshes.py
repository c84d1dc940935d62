"""Any circuit beside the peers: squeezers, displacements, a Clements mesh and losses, all trainable.

The M (M + 2) numbers are r, d and eta for each mode, then theta and phi for each beam splitter.
F is one detector's variance plus (mean - 1)^2, and G the log det of the whole covariance, both at hbar = 2.
"""

from timing import clock, race, report, seconds, shown  # isort: skip

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import piquasso as pq
from numpy.testing import assert_allclose
from scipy.linalg import lapack

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops

jax.config.update("jax_enable_x64", True)

STEPS = 50


def groups(p, m):
    edges = np.cumsum([0, m, m, m, m * (m - 1) // 2, m * (m - 1) // 2])
    return [p[start:end] for start, end in pairwise(edges)]


def splitters(m):
    return [(layer, mode) for layer in range(m) for mode in range(layer % 2, m - 1, 2)]


def mesh(m, detector):
    program = sf.Program(m)
    r, d, eta, theta, phi = groups(program.params(*(f"p{i}" for i in range(m * (m + 2)))), m)
    for mode in range(m):
        program.append(ops.Sgate(r[mode]), [mode])
        program.append(ops.Xgate(d[mode]), [mode])
    for k, (_, mode) in enumerate(splitters(m)):
        program.append(ops.Rgate(phi[k]), [mode])
        program.append(ops.BSgate(theta[k], 0), [mode, mode + 1])
    for mode in range(m):
        program.append(ops.LossChannel(eta[mode]), [mode])
    if detector:
        program.append(ops.MeasureX, [m // 2])
    return sl.Circuit(program)


def random_values(m, *batch):
    p = np.random.default_rng(m).uniform(-np.pi, np.pi, (*batch, m * (m + 2)))
    p[..., : 2 * m] /= 4
    p[..., 2 * m : 3 * m] = 0.75 + p[..., 2 * m : 3 * m] / 20
    return p


def by_gathers(rows, theta, phi, m):
    """`rows @ U`, by a scan over layers in which each mode fetches its partner."""
    count = len(theta)
    own, other, partner = (
        np.full((m, m), 2 * count),
        np.full((m, m), 2 * count),
        np.tile(np.arange(m), (m, 1)),
    )
    for k, (layer, mode) in enumerate(splitters(m)):
        own[layer, mode : mode + 2] = other[layer, mode : mode + 2] = k, count + k
        partner[layer, mode : mode + 2] = mode + 1, mode
    cos, sin, turn = jnp.cos(theta), jnp.sin(theta), jax.lax.complex(jnp.cos(phi), jnp.sin(phi))
    layers = jnp.hstack([cos * turn, cos, 1])[own], jnp.hstack([sin * turn, -sin, 0])[other], partner

    def layer(columns, gates):
        kept, taken = (part.reshape(m, *[1] * (rows.ndim - 1)) for part in gates[:2])
        return kept * columns + taken * columns[gates[2]], None

    return jax.lax.scan(layer, rows.T, layers, reverse=True, unroll=m <= 4)[0].T


def by_halves(rows, theta, phi, m):
    """The same, by a scan over pairs of layers. With even and odd modes apart, it needs no gather."""
    half = m // 2
    theta, phi = (
        jnp.pad(t.reshape(half, m - 1), ((0, 0), (0, 1))).reshape(half, 2, half) for t in (theta, phi)
    )

    def splitter(a, b, cos, sin, turn):
        return (a * cos + b * sin) * turn, b * cos - a * sin

    def two_layers(halves, gates):
        odd, even = splitter(halves[1], jnp.roll(halves[0], -1, -1), *(part[1] for part in gates))
        return splitter(jnp.roll(even, 1, -1), odd, *(part[0] for part in gates)), None

    gates = jnp.cos(theta), jnp.sin(theta), jax.lax.complex(jnp.cos(phi), jnp.sin(phi))
    halves = jax.lax.scan(two_layers, (rows[..., ::2], rows[..., 1::2]), gates, reverse=True, unroll=m <= 4)[
        0
    ]
    return jnp.stack(halves, -1).reshape(rows.shape)


def expert_f(p, m, rows_times_mesh):
    """Written by hand for this one circuit: it follows a single row of the unitary."""
    r, d, eta, theta, phi = groups(p, m)
    row, kept = rows_times_mesh(jnp.eye(m, dtype=complex)[m // 2], theta, phi, m), eta[m // 2]
    variance = row.real**2 @ jnp.exp(-2 * r) + row.imag**2 @ jnp.exp(2 * r)
    return kept * variance + 1 - kept + (jnp.sqrt(kept) * (row.real @ d) - 1) ** 2


def piquasso_moments(p, m, rows_times_mesh):
    """Piquasso gets help: the mesh as one matrix, and the loss by hand, which it cannot differentiate."""
    r, d, eta, theta, phi = groups(p, m)
    instructions = [
        pq.Vacuum(),
        pq.Covariance(jnp.diag(jnp.exp(2 * jnp.outer(r, jnp.array([-1, 1])).ravel()))),
        pq.Mean(jnp.outer(d, jnp.array([0.5**0.5, 0])).ravel()),
        pq.Interferometer(rows_times_mesh(jnp.eye(m, dtype=complex), theta, phi, m)),
    ]
    simulator = pq.GaussianSimulator(d=m, connector=pq.JaxConnector(), config=pq.Config(validate=False))
    state, kept = simulator.execute(pq.Program(instructions=instructions)).state, jnp.tile(jnp.sqrt(eta), 2)
    covariance = kept[:, None] * state.xxpp_covariance_matrix.real / 2 * kept + jnp.diag(1 - kept**2)
    return kept * state.xxpp_mean_vector.real, covariance


def piquasso_f(p, m, rows_times_mesh):
    mean, covariance = piquasso_moments(p, m, rows_times_mesh)
    return covariance[m // 2, m // 2] + (mean[m // 2] - 1) ** 2


def piquasso_g(p, m, rows_times_mesh):
    return jnp.linalg.slogdet(piquasso_moments(p, m, rows_times_mesh)[1])[1]


def cost_f(moments):
    return 4 * moments.covariance[..., 0, 0] + (2 * moments.mean[..., 0] - 1) ** 2


def compare(task, ours, peers, argument):
    """Check that each peer gives our numbers, and race them."""
    entrants = {"ours": ours}
    for name, function in peers.items():
        call = partial(jax.jit(function), jnp.asarray(argument))
        entrants[name] = lambda call=call: jax.block_until_ready(call())
        assert_allclose(np.hstack(entrants[name]()), np.hstack(ours()), rtol=1e-7, atol=1e-9)
    report(task, fastest(race(entrants)))


def idioms(m, transform, costs):
    """Each peer's cost with each way to write the mesh."""
    return {
        (name, way): transform(partial(cost, m=m, rows_times_mesh=way))
        for name, cost in costs.items()
        for way in (by_gathers, by_halves)
    }


def fastest(times):
    """Each peer's time in its best idiom."""
    best = {}
    for entrant, time in times.items():
        name = entrant if isinstance(entrant, str) else entrant[0]
        best[name] = min(time, best.get(name, time))
    return best


def peers_of_f(m, transform):
    return idioms(m, transform, {"Piquasso + JAX": piquasso_f, "expert JAX": expert_f})


def value_and_gradient(circuit, p):
    (mean, covariance), pull_back = circuit.vjp(p)
    miss = 2 * mean.item() - 1
    return 4 * covariance.item() + miss**2, pull_back(4 * miss, 4.0)


def one_detector(m):
    circuit, p = mesh(m, detector=True), random_values(m)
    ours = partial(value_and_gradient, circuit, p)
    compare(f"F. Value and gradient by vjp, M = {m}", ours, peers_of_f(m, jax.value_and_grad), p)


def further_step(cost, p, steps, jac):
    """The time of a step of `minimize` between two checkpoints, and the time before the first one."""
    ends = []
    trainer = sl.Gradient(
        a=1e-7, steps=steps, progress=False, callback=lambda point: ends.append((point.step, clock()))
    )
    total = seconds(lambda: sl.minimize(cost, p, trainer, evaluations=2 * steps, jac=jac))
    step, time = np.diff(ends, axis=0).T
    return (time / step)[step >= STEPS].min(), total - time.sum()


def training_step(m):
    """Ours is the quicker of the two routes."""
    circuit, p, steps = mesh(m, detector=True), random_values(m), 40_000 // m
    by_tensors, tracing = further_step(lambda p: cost_f(circuit.moments(p)), p, steps, jac=False)
    by_vjp, _ = further_step(partial(value_and_gradient, circuit), p, steps, jac=True)
    on_device = jnp.asarray(p)

    def descent(cost):
        call = jax.jit(lambda p: jax.lax.fori_loop(0, STEPS, lambda _, p: p - 1e-4 * jax.grad(cost)(p), p))
        return lambda: jax.block_until_ready(call(on_device))

    times = {name: time / STEPS for name, time in fastest(race(peers_of_f(m, descent))).items()}
    ours = min(by_tensors, by_vjp)
    note = f". By jac=True: {shown(by_vjp)}. By TensorFlow: {shown(by_tensors)}, traced in {shown(tracing)}"
    report(f"F. A step of minimize by Gradient, M = {m}", times | {"ours": ours}, note)


def whole_covariance(m):
    circuit, p = mesh(m, detector=False), random_values(m)

    def ours():
        (_, covariance), pull_back = circuit.vjp(p)
        lower = lapack.dpotrf(covariance, lower=True)[0]
        inverse = lapack.dtrtri(lower, lower=True)[0]
        return 2 * np.log(2 * lower.diagonal()).sum(), pull_back(0.0, inverse.T @ inverse)

    peers = idioms(m, jax.value_and_grad, {"Piquasso + JAX": piquasso_g})
    compare(f"G. Log det and its gradient, M = {m}", ours, peers, p)


def batch(m):
    circuit, p = mesh(m, detector=True), random_values(m, 1000)
    peers = peers_of_f(m, lambda f: lambda p: [jax.vmap(f)(p) if m < 16 else jax.lax.map(f, p)])
    compare(f"H. 1000 sets of values, M = {m}", lambda: [cost_f(circuit.moments(p))], peers, p)


def main():
    for task in one_detector, training_step, whole_covariance, batch:
        for m in 4, 16, 64:
            task(m)
