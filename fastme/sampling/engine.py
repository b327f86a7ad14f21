"""Choose a sampler for a density and its mode. The choice never depends on the clock."""

from collections.abc import Callable
from functools import partial

from fastme._core.density import Density
from fastme.sampling.chains import Chains, Sample
from fastme.sampling.convergence import lengthening
from fastme.sampling.independence import run_independence
from fastme.sampling.mode import Normal, with_skew
from fastme.sampling.settings import Settings
from fastme.sampling.warmup import run_nuts, run_random_walk

NUTS_TARGETS = (0.8, 0.95, 0.99)  # acceptance rates, tried in turn while trajectories diverge
RETRY_DIVERGENT = 0.001
MOST_LENGTHENING = 8


def sample(
    make_density: Callable[[], Density],
    mode: Normal,
    settings: Settings,
    rows: int = 0,
    may_lengthen: bool = False,
) -> Sample:
    """Draw from a density. `rows` leaves room for the caller to map the points in place.

    If it `may_lengthen`, "auto" repeats a run of NUTS that mixed slowly, with more steps to a draw.
    """
    wanted, density = settings.sampler, make_density()
    chains = Chains(make_density, len(mode.centre), settings, rows)
    if wanted == "random_walk" or not density.has_gradient:
        return chains.run("random_walk", partial(run_random_walk, normal=mode))
    if wanted == "nuts":
        return _run_nuts(chains, mode, 1)
    found = run_independence(chains, with_skew(density, mode), insist=wanted == "independence")
    return found or _run_nuts(chains, mode, MOST_LENGTHENING if may_lengthen else 1)


def _run_nuts(chains: Chains, mode: Normal, longest: int) -> Sample:
    for target in NUTS_TARGETS:
        one_chain = partial(run_nuts, normal=mode, target=target)
        if (found := chains.run("nuts", one_chain)).divergent <= RETRY_DIVERGENT:
            break
    longer = 1
    while (room := longest // longer) > 1 and (times := lengthening(chains.points)) > 1:
        longer *= min(times, room)
        found = chains.run("nuts", one_chain, longer)
    return found
