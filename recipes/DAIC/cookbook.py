#!/usr/bin/env python3
"""Compare front ends, heads and shards after unlearning.

To run this recipe:
> python recipes/DAIC/cookbook.py hparams/cookbook.yaml \\
    --data_folder DAIC-WOZ

Authors
 * The speechbrain-privacy maintainers
"""

from daic_prepare import prepare_daic

from speechbrain_privacy.training.cookbook.runner import run_cookbook
from speechbrain_privacy.training.launch import launch

if __name__ == "__main__":
    with launch("DAIC") as (hparams, run_opts):
        run_cookbook(prepare_daic, hparams["settings"], hparams, run_opts)
