"""Saving a student encoder, and loading it as a front end."""

import pytest
import torch

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.distillation.student import StudentEncoder
from speechbrain_privacy.features.student import StudentFrontEnd
from speechbrain_privacy.features.whisper import compute_log_mel


def test_student_front_end_rejects_whisper_checkpoint(whisper_directory):
    with pytest.raises(PrivacyError, match="not a student"):
        StudentFrontEnd(whisper_directory)(torch.tensor(synthesize_speech(2)))


@pytest.mark.parametrize("merge", [1, 2, 4])
def test_saved_student_matches_trainable_encoder(
    whisper_directory, tmp_path, merge
):
    student = StudentEncoder(str(whisper_directory), [1, 2], merge)
    for weight in student.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    projection = torch.nn.Linear(student.size, 7)
    student.save(tmp_path, projection.weight, projection.bias)
    window = torch.tensor(synthesize_speech(2))
    front_end = StudentFrontEnd(tmp_path)
    front_end.precision, front_end.pooling = "fp32", "all"
    frames = student(compute_log_mel(window, 80)[None])[0]
    assert len(frames) == 100 // merge
    assert torch.allclose(
        front_end(window), projection(frames.mean(0)), atol=0.05
    )
