#!/usr/bin/env python3
"""Train a private emotion classifier on CREMA-D.

To run this recipe:
> python recipes/CREMA-D/train.py hparams/taac.yaml --data_folder CREMA-D

Authors
 * The speechbrain-privacy maintainers
"""

from crema_d_prepare import prepare_crema_d

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("CREMA-D", prepare_crema_d)
