"""How often a search's report names a setting that has no effect, and how often it finds one that has.

Optuna's own TPE searches made-up objectives. Usage: python benchmarks/importance.py [SEARCHES]
"""

import sys

import numpy as np
import optuna

from dota_draft.studies.definition import Range
from dota_draft.studies.search.results import ped_anova, weigh_keys
from dota_draft.studies.search.running import suggest

RATE = {"lr": Range(low=0.0002, high=0.03, log=True)}
IDLE = {"clip": Range(low=50.0, high=100.0)}
MORE_IDLE = {"warmup": Range(low=0.0, high=0.3), "decay": ["cosine", "linear", "none"], "size": [1, 2, 3, 4]}
LENGTHS = (14, 30)


def bowl(params):
    return np.log10(params["lr"] / 0.004) ** 2


# By name: the space, and the objective before its noise. Only `lr` ever has an effect.
WORLDS = {
    "nothing matters, 5 keys": (RATE | IDLE | MORE_IDLE, None),
    "a bowl, 2 keys": (RATE | IDLE, bowl),
    "a bowl, 5 keys": (RATE | IDLE | MORE_IDLE, bowl),
    "a slope and a cliff, 2 keys": (RATE | IDLE, lambda params: 3 if params["lr"] > 0.015 else -np.log10(params["lr"])),
}


def search(space, objective, seed, trials):
    """Each trial's settings and badness. Most trials that are behind the median are pruned, as they are in use."""
    random, params, badness = np.random.default_rng(seed), [], []
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=10, seed=seed))
    for _ in range(trials):
        trial = study.ask()
        params.append({key: suggest(trial, key, values) for key, values in space.items()})
        value = (objective(params[-1]) if objective else 0) + random.normal(0, 0.05)
        complete = [earlier for earlier in badness if earlier < np.inf]
        if len(complete) >= 4 and value > np.median(complete) and random.random() < 0.7:
            trial.report(value, 4)
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            badness.append(np.inf)
        else:
            study.tell(trial, value)
            badness.append(value)
    return params, np.array(badness)


def main(searches):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(
        "| Objective | Trials | Names an idle key | Names `lr` | PED-ANOVA's top key is idle |\n|---|---|---|---|---|"
    )
    for name, (space, objective) in WORLDS.items():
        idle = space.keys() - {"lr"} if objective else space.keys()
        histories = [search(space, objective, seed, max(LENGTHS)) for seed in range(searches)]
        for length in LENGTHS:
            outcomes = []
            for params, badness in histories:
                trials = space, params[:length], badness[:length]
                named = {key for key, evidence in weigh_keys(*trials).items() if evidence.stands_out}
                outcomes.append([bool(named & idle), "lr" in named, next(iter(ped_anova(*trials))) in idle])
            shares = " | ".join(f"{share:.1%}" for share in np.mean(outcomes, 0))
            print(f"| {name} | {length} | {shares} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
