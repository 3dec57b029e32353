#!/usr/bin/env python3
"""Compare front ends, heads and shards after unlearning.

To run this recipe:
> python recipes/custom/cookbook.py hparams/cookbook.yaml \\
    --data_folder study.csv

Authors
 * The speechbrain-privacy maintainers
"""

from custom_prepare import prepare_custom

from speechbrain_privacy.training.cookbook.runner import run_cookbook
from speechbrain_privacy.training.launch import launch

if __name__ == "__main__":
    with launch("custom") as (hparams, run_opts):
        run_cookbook(prepare_custom, hparams["settings"], hparams, run_opts)
