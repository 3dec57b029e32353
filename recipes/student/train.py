#!/usr/bin/env python3
"""Distil a small front end from the default one.

To run this recipe:
> python recipes/student/train.py hparams/student.yaml --data_folder corpora

Authors
 * The speechbrain-privacy maintainers
"""

from pathlib import Path

from student_prepare import prepare_student

from speechbrain_privacy.distillation.job import create_distillation_phase
from speechbrain_privacy.training.launch import launch


def main(argv: list[str] | None = None) -> None:
    """Load the corpora, train the student encoder, and save it."""
    with launch("student", argv) as (hparams, run_opts):
        settings = hparams["settings"]
        corpora = prepare_student(dict(settings))

        # After an interruption, this resumes from the last finished epoch.
        phase = create_distillation_phase(hparams, corpora, run_opts)
        phase.fit(phase.epoch_counter, phase.train_set)

        output_directory = Path(settings.output_folder, "encoder")
        phase.save(output_directory)
        print(f"Saved the student encoder to {output_directory}")


if __name__ == "__main__":
    main()
