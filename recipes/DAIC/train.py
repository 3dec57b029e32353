#!/usr/bin/env python3
"""Train a private depression screener on DAIC-WOZ or E-DAIC.

To run this recipe:
> python recipes/DAIC/train.py hparams/taac.yaml --data_folder DAIC-WOZ

Without --data_folder, it runs on a small synthetic corpus.

Authors
 * The speechbrain-privacy maintainers
"""

from daic_prepare import prepare_daic

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("DAIC", prepare_daic, without_data="DAIC-synthetic")
