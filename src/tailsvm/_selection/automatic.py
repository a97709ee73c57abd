"""The default search: transforms, kernel and width in turn, then λ for each level."""

from itertools import product
from typing import Any

import numpy as np

from tailsvm._selection import space
from tailsvm._selection.judge import Entry, Judge, Path
from tailsvm._selection.paths import Effort, Params, Trial, configured
from tailsvm._selection.scoring import RISK
from tailsvm._selection.sketch import can_sketch

LEAST_TESTED = 0


def search(judge: Judge) -> Entry:
    job = judge.job
    model: Any = job.model
    rows = np.flatnonzero(job.data.weights)
    judge.expected = 8

    def trial(shared: Params, factor: float) -> Trial:
        start = job.data.pose(configured(model, shared), job.data.thinned(rows, 4000))
        if space.has_open_width(model):
            shared = shared | {"width": start.width * factor}
        if not space.has_open_lam(model):
            return Trial(shared)
        lam = start.objectives[0].lam * start.rows.total / float(job.data.weights.sum())
        return Trial(shared, [{"lam": lam * 3.0**k} for k in range(3, -6, -1)])

    loss = job.data.pose(model, rows[:4]).objectives[0].loss
    effort = Effort(rank=400, rows=8000) if can_sketch(loss) else Effort(3e-3, rows=2000)
    options: dict[str, list[Any]] = {}
    if space.has_open_width(model) and model.kernel == "rbf":
        options["kernel"] = ["matern52"]
    if getattr(model, "target_transform", "") is None:
        options["target_transform"] = [None, "asinh"]
    if model.feature_transform is None and not model._is_precomputed:
        options["feature_transform"] = [None, "asinh"]
    shapes = [dict(zip(options, each, strict=True)) for each in product(*options.values())]
    paths = judge.run([trial(shape, 2.0) for shape in shapes], effort)
    sizes = np.maximum(np.min([path.sizes for path in paths], axis=0), 1e-300)

    def pooled(path: Path) -> float:
        return float(np.mean(path.risks.min(axis=0) / sizes))

    if space.has_open_width(model):
        shape = shapes[int(np.argmin([pooled(path) for path in paths]))]
        paths += judge.run([trial(shape, factor) for factor in (0.5, 1.0, 4.0)], effort)
    best = min(paths, key=pooled)
    steps = best.risks.argmin(axis=0)
    params = best.trial.candidates[steps[0]]
    if len(steps) > 1 and space.has_open_lam(model):
        params["lam"] = [best.trial.penalties[step]["lam"] for step in steps]
    return judge.record(params, -best.measures[:, steps, RISK, np.arange(len(steps))].mean(axis=1))
