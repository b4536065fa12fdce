"""Other samplers on the posterior of logistic regression under a normal prior with sds `scales`.

Each builder returns a function from a seed to draws, (n_draws, n_parameters), with the intercept
last. The JAX ones are compiled whole, in float32, and are called once before they are timed.
"""

import blackjax
import emcee
import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import NUTS


def log_terms(X, y, scales):
    signed = jnp.asarray(np.column_stack([X, np.ones(len(X))]) * (2 * y - 1)[:, None])
    return (
        lambda t: -0.5 * jnp.sum((t / scales) ** 2),
        lambda t: jax.nn.log_sigmoid(signed @ t).sum(),
    )


def compiled(run):
    run = jax.jit(run)
    return lambda seed: np.asarray(run(jax.random.PRNGKey(seed)), dtype=float)


def numpyro_nuts(X, y, scales, n_draws=4000, n_warmup=300):
    log_prior, log_likelihood = log_terms(X, y, scales)

    def run(key):
        kernel = NUTS(potential_fn=lambda t: -log_prior(t) - log_likelihood(t))

        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        state = kernel.init(key, n_warmup, jnp.zeros(X.shape[1] + 1), (), {})
        return jax.lax.scan(step, state, length=n_warmup + n_draws)[1][n_warmup:]

    return compiled(run)


def blackjax_smc(X, y, scales, n_draws=1024):
    """Adaptive tempering from the prior, with HMC moves scaled to the particles."""
    log_prior, log_likelihood = log_terms(X, y, scales)
    n_parameters = X.shape[1] + 1

    def sampler(particles):
        moves = {
            "step_size": 0.8 * n_parameters**-0.25,
            "inverse_mass_matrix": particles.var(axis=0),
            "num_integration_steps": 4,
        }
        return blackjax.adaptive_tempered_smc(
            log_prior,
            log_likelihood,
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            blackjax.smc.extend_params(moves),
            blackjax.smc.resampling.systematic,
            target_ess=0.5,
            num_mcmc_steps=2,
        )

    def climb(carry):
        key, subkey = jax.random.split(carry[0])
        return key, sampler(carry[1].particles).step(subkey, carry[1])[0]

    def run(key):
        first, key, last = jax.random.split(key, 3)
        particles = scales * jax.random.normal(first, (n_draws, n_parameters))
        start = key, sampler(particles).init(particles)
        _, state = jax.lax.while_loop(lambda carry: carry[1].tempering_param < 1, climb, start)
        return state.particles[blackjax.smc.resampling.systematic(last, state.weights, n_draws)]

    return compiled(run)


def vectorised_emcee(target, n_steps):
    """emcee on our own batched density, started from our Gaussian fit, which is not timed."""
    guess, n_parameters = target.guess, len(target.guess.mean)
    n_walkers = max(32, 4 * n_parameters)

    def run(seed):
        rng = np.random.RandomState(seed)
        moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.StretchMove(), 0.2)]
        sampler = emcee.EnsembleSampler(
            n_walkers, n_parameters, target.log_density, moves=moves, vectorize=True
        )
        walkers = guess.color(rng.standard_normal((n_walkers, n_parameters)))
        sampler.run_mcmc(emcee.State(walkers, random_state=rng.get_state()), n_steps)
        return sampler.get_chain(discard=n_steps // 5, flat=True)

    return run
