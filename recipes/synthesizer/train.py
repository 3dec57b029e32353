#!/usr/bin/env python3
"""Train the synthesizer that anonymization uses.

To run this recipe:
> python recipes/synthesizer/train.py hparams/synthesizer.yaml \
    --data_folder corpora

Authors
 * The speechbrain-privacy maintainers
"""

from pathlib import Path

from synthesizer_prepare import prepare_synthesizer

from speechbrain_privacy.synthesizer_training.job import SynthesizerJob
from speechbrain_privacy.training.launch import launch


def main(argv: list[str] | None = None) -> None:
    """Load the corpora, train both phases, and save the synthesizer."""
    with launch("synthesizer", argv) as (hparams, run_opts):
        settings = hparams["settings"]
        corpora = prepare_synthesizer(dict(settings))
        job = SynthesizerJob(hparams, corpora, run_opts)

        # After an interruption, these resume from the last finished epoch.
        phase = job.create_reconstruction_phase()
        phase.fit(phase.epoch_counter, phase.train_set)
        phase = job.create_task_phase()
        phase.fit(phase.epoch_counter, phase.train_set)

        output_directory = Path(settings.output_folder, "synthesizer")
        job.save_synthesizer(output_directory)
        print(f"Saved the synthesizer to {output_directory}")


if __name__ == "__main__":
    main()
