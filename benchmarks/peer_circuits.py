"""The entangled network in each peer's fastest idiom, in amplitude units.

A Householder reflection stands in for each chain of beam splitters, and the batch goes through the mean's
linear response, so that a peer simulates one circuit per setting, as we do.
"""

import jax
import jax.numpy as jnp
import numpy as np
import piquasso as pq
from thewalrus import symplectic

jax.config.update("jax_enable_x64", True)

PHOTONS, ETA = 1.0, 0.8
R = np.arcsinh(np.sqrt(PHOTONS))


def reflection(w, identity):
    """The orthogonal matrix that swaps mode 0 and the mode along w, and the gain."""
    length = (w @ w) ** 0.5
    mirror = identity[0] - w / length
    return identity - mirror[:, None] * mirror / mirror[0], length / np.sqrt(ETA)


def walrus_moments(w, X):
    m = len(w)
    unitary, gain = reflection(w, np.eye(m))
    network = symplectic.interferometer(unitary)
    probe = network @ symplectic.expand(symplectic.squeezing(R), 0, m)
    slopes, covariance = symplectic.passive_transformation(
        np.eye(2 * m, m), probe @ probe.T, np.sqrt(ETA) * np.eye(m)
    )
    readout = gain * network[0]
    return X @ (readout @ slopes), readout @ covariance @ readout / 4


def piquasso_moments(w, X):
    m = len(w)
    unitary, gain = reflection(w, jnp.eye(m))
    simulator = pq.GaussianSimulator(d=m, connector=pq.JaxConnector(), config=pq.Config(validate=False))
    loss = pq.DeterministicGaussianChannel(np.sqrt(ETA) * np.eye(2 * m), (1 - ETA) * np.eye(2 * m))

    def detected(x):
        source = [pq.Vacuum(), pq.Squeezing(R).on_modes(0), pq.Interferometer(unitary)]
        probe = simulator.execute(pq.Program(instructions=source)).state
        rest = [pq.Mean(jnp.zeros(2 * m).at[::2].set(np.sqrt(2) * x)), loss, pq.Interferometer(unitary)]
        state = simulator.execute(pq.Program(instructions=rest), initial_state=probe).state
        return gain * state.xxpp_mean_vector[0].real / 2, gain**2 * state.xxpp_covariance_matrix[
            0, 0
        ].real / 8

    slopes, variance = jax.grad(detected, has_aux=True)(jnp.zeros(m))
    return X @ slopes, variance


def piquasso_hinge(theta, X, y):
    mean, variance = piquasso_moments(theta[:-1], X)
    sigma = jnp.sqrt(variance)
    z = (1 - y * (mean + theta[-1])) / sigma
    return jnp.mean(sigma * (z * jax.scipy.stats.norm.cdf(z) + jax.scipy.stats.norm.pdf(z)))
