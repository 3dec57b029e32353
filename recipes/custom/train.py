#!/usr/bin/env python3
"""Train a private classifier on the recordings in a study table.

To run this recipe:
> python recipes/custom/train.py hparams/taac.yaml --data_folder study.csv

Authors
 * The speechbrain-privacy maintainers
"""

from custom_prepare import prepare_custom

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("custom", prepare_custom)
