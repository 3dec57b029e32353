#!/usr/bin/env python3
"""Train a voice disorder classifier on the Saarbruecken Voice Database.

To run this recipe:
> python recipes/SVD/train.py hparams/taac.yaml --data_folder svd

Authors
 * The speechbrain-privacy maintainers
"""

from svd_prepare import prepare_svd

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("SVD", prepare_svd)
