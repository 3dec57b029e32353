#!/usr/bin/env python3
"""Compare front ends, heads and shards after unlearning.

To run this recipe:
> python recipes/CREMA-D/cookbook.py hparams/cookbook.yaml \\
    --data_folder CREMA-D

Authors
 * The speechbrain-privacy maintainers
"""

from crema_d_prepare import prepare_crema_d

from speechbrain_privacy.training.cookbook.runner import run_cookbook
from speechbrain_privacy.training.launch import launch

if __name__ == "__main__":
    with launch("CREMA-D") as (hparams, run_opts):
        run_cookbook(prepare_crema_d, hparams["settings"], hparams, run_opts)
