# Distill the default front end into a small encoder, the student:
#   python recipes/student/train.py hparams/student.yaml --data_folder corpora

seed: 1234
corpus: !PLACEHOLDER  # Set by the recipe.
data_folder: null
output_folder: !ref results/<corpus>
fold: 0  # This fifth of the speakers is held out.
leave_out: [EmoDB]  # Held-out corpora, for cross-corpus evaluation.
speech_detector: silero

teacher: openai/whisper-small
teacher_layers: [4, 6, 8]
int8: True  # Whether the teacher runs in int8 on a CPU.
start: openai/whisper-tiny  # The student's initial weights.
layers: [2, 3, 4]  # Projected to teacher_layers. Later layers are dropped.
merge: 4  # The number of 20 ms frames per student frame.

# Each step adds new_copies augmented windows to a replay buffer of pool_size
# windows, and trains on a batch sampled from it.
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
    room: 0.5
    loudest_echo: 14  # In dB; simulates a far-field microphone.
augment_copies: 4  # Per window. The teacher runs once for all of them.
workers: 0
new_copies: 2
pool_size: 2048
batch_size: 16
steps: 500  # Per epoch. A checkpoint is saved after each epoch.
epochs: 28
frame_weight: 4.0  # Both weights are relative to the loss on window means.
label_weight: 0.8
opt_class: !name:torch.optim.AdamW
    lr: 0.0007
    betas: [0.9, 0.98]
    weight_decay: 0.05
    fused: True
lr_scheduler: !name:speechbrain_privacy.learning.schedules.warm_up_and_cosine
    warm_up: 0.02
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.distillation.job.StudentSettings
