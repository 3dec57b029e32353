#!/usr/bin/env python3
"""Train the speaker embedder that diarization uses.

To run this recipe:
> python recipes/embedder/train.py hparams/embedder.yaml --data_folder corpora

Authors
 * The speechbrain-privacy maintainers
"""

from pathlib import Path

from embedder_prepare import prepare_embedder

from speechbrain_privacy.embedder_training.job import create_embedder_phase
from speechbrain_privacy.training.launch import launch


def main(argv: list[str] | None = None) -> None:
    """Load the corpora, train the embedder, and save it."""
    with launch("embedder", argv) as (hparams, run_opts):
        settings = hparams["settings"]
        corpora = prepare_embedder(dict(settings))

        # After an interruption, this resumes from the last finished epoch.
        phase = create_embedder_phase(hparams, corpora, run_opts)
        phase.fit(phase.epoch_counter, phase.train_set)

        output_directory = Path(settings.output_folder, "embedder")
        phase.save(output_directory)
        print(f"Saved the speaker embedder to {output_directory}")


if __name__ == "__main__":
    main()
