"""`python -m dota_draft.train`, which is also `dota-draft train`."""

import sys
from collections.abc import Sequence

from dota_draft.home import options
from dota_draft.terminal import plain_errors

_USAGE = """\
Train one arm, or with -m every combination of the listed values, and record each as an MLflow run.

Usage: dota-draft train [-m] [KEY=VALUE]...

  dota-draft train recipe=best snapshot=NAME
  dota-draft train arch=transformer mask=uniform seed=0 epochs=24 batch_size=2048
  dota-draft train -m arch=transformer,set,linear mask=complete,uniform,trace workers=4

{groups}

workers=N trains N runs at once, threads=N sets each one's threads, and ray=ADDRESS sends them to a Ray cluster.
--cfg job prints every key with its value. --hydra-help lists Hydra's own flags."""


def run(arguments: Sequence[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        groups = (f"  {group}={'|'.join(options(group))}" for group in ("arch", "mask", "target", "recipe"))
        print(_USAGE.format(groups="\n".join(groups)))
        return
    from dota_draft.launch import launch

    launch(arguments)


if __name__ == "__main__":
    with plain_errors():
        run(sys.argv[1:])
