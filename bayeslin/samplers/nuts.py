"""NUTS by nutpie, on a compiled density."""

from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.numerics import parallel
from bayeslin.numerics.foreign import address_table
from bayeslin.numerics.rows import Array
from bayeslin.samplers import gradient

# nutpie's sample statistics, by ArviZ's names.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


def _nutpie_model(callback: Any, arrays: list[Array], d: int) -> Any:
    from nutpie.compile_pymc import CompiledPyMCModel  # slow to import; it needs no PyMC

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=callback,
        compiled_expand_func=gradient.copy_callback(),
        initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-2, 2, d),
        shared_data=dict(enumerate(arrays)),
        shared_var_keys={},
        user_data=address_table(arrays),
        n_expanded=d,
        shape_info=(["z"], [slice(0, d)], [(d,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=d,
        _shapes={"z": (d,)},
        _coords={},
    )


def run(callback: Any, arrays: list[Array], d: int, **settings: Any) -> dict[str, Array]:
    """Sample a compiled density. Return ``z`` (chains, draws, d) and the statistics."""
    import nutpie

    chains, draws = settings["chains"], settings["draws"]
    with parallel.Progress(chains * (draws + settings["tune"]), "NUTS") as bar:
        done = [0]

        def note(progress: list[Any]) -> None:
            done[0] = sum(chain.finished_draws for chain in progress)

        # A blocking call would swallow Ctrl-C and return a short trace.
        sampler = nutpie.sample(
            _nutpie_model(callback, arrays, d),
            cores=min(parallel.cores(), chains),
            blocking=False,
            progress_bar=False,
            progress_callback=note,
            return_raw_trace=True,
            **settings,
        )
        try:
            while (trace := _wait(sampler)) is None:
                bar.show(done[0])
        except BaseException:
            sampler.cancel()
            raise
    positions, stats = trace.get_arrow_trace()

    def column(batches: list[Any], name: str) -> Array:
        import pyarrow

        arrays = [pyarrow.record_batch(batch).column(name)[-draws:] for batch in batches]
        flat = [array.flatten() if name == "z" else array for array in arrays]
        return np.array([array.to_numpy(zero_copy_only=False) for array in flat])

    found = {ours: column(stats, theirs) for ours, theirs in _STATS.items()}
    return found | {"z": column(positions, "z").reshape(chains, draws, d)}


def _wait(sampler: Any) -> Any:
    try:
        return sampler.wait(timeout=0.2)
    except TimeoutError:
        return None
    except RuntimeError as error:
        raise BayeslinError(
            "NUTS found no point at which the density is finite. The posterior may be improper: "
            "give every parameter a proper prior."
        ) from error
