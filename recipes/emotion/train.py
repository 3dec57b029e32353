#!/usr/bin/env python3
"""Train the shipped emotion model, on four public corpora.

To run this recipe:
> python recipes/emotion/train.py hparams/taac.yaml --data_folder corpora

Authors
 * The speechbrain-privacy maintainers
"""

from emotion_prepare import prepare_emotion

from speechbrain_privacy.cli.recipe import run_training

if __name__ == "__main__":
    run_training("emotion", prepare_emotion)
