"""Seeded clustered data sets, with the arguments that fit them."""

import numpy as np
import pandas as pd
from built import named
from models import FAMILIES, outcome

from fastme import Berkson, Known, Reliability, Replicates, Validation
from fastme.likelihood.compiled import slots_at

X, U = Replicates("x1", "x2"), Replicates("u1", "u2")
S, R = Replicates("s1", "s2", subject="id"), Replicates("r1", "r2", subject="id")
LONG, ONE = Replicates("s_long", subject="id"), Known(sd=0.5, subject="id")
BARS = Known(sd="x_err")

# The formula's right side, the errors, and the columns that stand in for true values. A row has its
# own x and u, and a subject its own s and r.
DESIGNS = {
    "exact": ("x + z + (1 | id)", {}, {}),
    "exact_slope": ("x + time + (1 + time | id)", {}, {}),
    "replicates": ("x + z + (1 | id)", {"x": X}, {}),
    "known": ("x + z + (1 | id)", {"x": Known(sd=0.5)}, {"x": "x1"}),
    "slope": ("x + time + (1 + time | id)", {"x": Known(sd=0.5)}, {"x": "x1"}),
    "slope_alone": ("x + time + (0 + time | id)", {"x": Known(sd=0.5)}, {"x": "x1"}),
    "uncorrelated": ("x + time + (1 + time || id)", {"x": Known(sd=0.5)}, {"x": "x1"}),
    "years": ("x + year + (1 + year | id)", {"x": Known(sd=0.5)}, {"x": "x1"}),
    "nested": ("x + z + (1 | site/id)", {"x": X}, {}),
    "crossed": ("x + z + (1 | id) + (1 | rater)", {"x": X}, {}),
    "gaps": ("x + z + (1 | id)", {"x": Replicates("x_gaps", "x2")}, {}),
    "bars": ("x + z + (1 | id)", {"x": BARS}, {"x": "x_bars"}),
    "two": ("x + u + (1 | id)", {"x": Replicates("x1", "x3"), "u": U}, {}),
    "interaction": ("x * z + (1 | id)", {"x": X}, {}),
    "by_group": ("x * group + (1 | id)", {"x": X}, {}),
    "range": ("x + z + (1 | id)", {"x": Reliability(between=(0.75, 0.9))}, {"x": "x1"}),
    "validation": ("x + z + (1 | id)", {"x": Validation("x1")}, {"x": "x_truth"}),
    "berkson": ("x + z + (1 | id)", {"x": Berkson("x_err")}, {}),
    "berkson_beside": ("x + u + (1 | id)", {"x": X, "u": Berkson(0.4)}, {}),
    "offset": ("x + z + (1 | id)", {"x": X}, {}),
    "subject": ("s + z + (1 | id)", {"s": S}, {}),
    "subject_alone": ("s + z", {"s": ONE}, {"s": "s1"}),
    "subject_bars": ("s + z + (1 | id)", {"s": Known(sd="s_err", subject="id")}, {"s": "s2"}),
    "long": ("s + z + (1 | id)", {"s": LONG}, {}),
    "long_bars": ("s + z + (1 | id)", {"s": Known(sd="x_err", subject="id")}, {"s": "s_long"}),
    "long_reliable": ("s + z + (1 | id)", {"s": Reliability(0.8, subject="id")}, {"s": "s_long"}),
    "subject_time": ("s * time + (1 + time | id)", {"s": S}, {}),
    "subject_group": ("s * group + (1 | id)", {"s": S}, {}),
    "subject_nested": ("s + z + (1 | site/id)", {"s": S}, {}),
    "subject_crossed": ("s + z + (1 | id) + (1 | rater)", {"s": S}, {}),
    "two_of_subject": ("s + r + z + (1 | id)", {"s": S, "r": R}, {}),
    "both": ("x + s + z + (1 | id)", {"x": X, "s": S}, {}),
    "both_reversed": ("s + x * z + (1 | id)", {"s": LONG, "x": BARS}, {"x": "x_bars"}),
    "both_twice": ("s + x + r + u + (1 | id)", {"s": S, "x": X, "r": R, "u": U}, {}),
    "both_nested": ("x + s * group + (1 | site/id) + (1 | rater)", {"x": X, "s": S}, {}),
    "three_columns": ("x + time + z + (1 + time + z | id)", {"x": X}, {}),
}  # fmt: skip
UNEVEN = (1, 4, 3, 5, 2, 4, 3, 6, 2, 4, 3, 4)


def clustered(design, family, sizes=UNEVEN, seed=0):
    """The arguments of a fit. The rows are shuffled, and the levels' names aren't in order."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(count := len(sizes)), sizes)
    time = np.concatenate([np.arange(size) / max(sizes) * 2 for size in sizes])
    n, rater = len(who), rng.integers(3, size=len(who))

    def by_row(sd=1.0):
        return sd * rng.normal(size=n)

    def shared(sd=1.0):
        return sd * rng.normal(size=count)[who]

    def gaps(values, is_missing):
        return np.where(is_missing, np.nan, values)

    z, s, x_err = by_row() + shared(0.5), 2 + shared(), rng.uniform(0.3, 0.7, n)
    r, x = 0.4 * s + shared(), 0.3 * (z + s) + shared(0.6) + by_row()
    u = 0.4 * x + shared(0.6) + by_row()
    eta = 0.5 * x + 0.3 * (s - z) + shared(0.6) + shared(0.3) * time + 0.3 * (rater + who % 3) - 1.5
    columns = {
        "id": rng.permutation(count)[who], "site": np.array(list("qap"))[who % 3], "rater": rater,
        "group": np.array(list("ab"))[who % 2], "time": time, "year": 2000 + 5 * time,
        "z": z, "x": x, "u": u, "shift": 1 + by_row(0.3), "x_err": x_err,
        "x1": x + by_row(0.5), "x3": x + by_row(0.5),
        "x2": gaps(x + 0.2 + by_row(0.5), rng.random(n) < 0.3),
        "x_gaps": gaps(x + by_row(0.5), (rng.random(n) < 0.2) | (who == 2)),
        "x_bars": gaps(x + x_err * by_row(), rng.random(n) < 0.1),
        "x_truth": gaps(x, rng.random(n) < 0.4),
        "u1": u + by_row(0.5), "u2": u + by_row(0.5),
        "s1": s + shared(0.5), "s2": gaps(s + shared(0.5), who % 5 == 1),
        "s_long": gaps(s + by_row(0.5), rng.random(n) < 0.2),
        "s_err": rng.uniform(0.3, 0.6, count)[who],
        "r1": r + shared(0.5), "r2": r + shared(0.5),
    }  # fmt: skip
    right, errors, stand_ins = DESIGNS[design]
    columns |= outcome(family, eta, rng) | {k: columns[v] for k, v in stand_ins.items()}
    data = pd.DataFrame(columns).iloc[rng.permutation(n)]
    found = {"formula": f"y ~ {right}", "data": data, "family": FAMILIES[family], "errors": errors}
    return found | ({"offset": "shift"} if design == "offset" else {})


def with_effects(model, points):
    """The named values at each point, and the other factors' effects in the data's units."""
    dataset, found = model.dataset, named(model, points)
    latents = dataset.measurement.classical
    targets = [("", dataset.y.scale), *((f"{x.name} ~ ", x.scale) for x in latents)]
    for predictor, factor, first in model.slots.clusters.effects:
        (prefix, unit), other = targets[predictor], dataset.clusters.others[factor]
        effects = unit * slots_at(model.layout.program, points, first, other.count)
        for values, column in zip(found, effects.T, strict=True):
            values[f"{prefix}Intercept | {other.name}"] = column
    return found
