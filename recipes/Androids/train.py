#!/usr/bin/env python3
"""Train a depression classifier on the Androids corpus.

To run this recipe:
> python recipes/Androids/train.py hparams/taac.yaml --data_folder Androids

Authors
 * The speechbrain-privacy maintainers
"""

from androids_prepare import prepare_androids

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("Androids", prepare_androids)
