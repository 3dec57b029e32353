# Train the synthesizer that anonymization uses:
#   python recipes/synthesizer/train.py hparams/synthesizer.yaml \
#       --data_folder corpora

seed: 1234
corpus: !PLACEHOLDER  # Set by the recipe.
data_folder: null
output_folder: !ref results/<corpus>
fold: 0  # This fifth of the speakers is held out.
leave_out: [EmoDB, SVD]  # Held-out corpora, for cross-corpus evaluation.
max_recordings: 240

content_encoder: openai/whisper-small
content_layer: 7
width: 256
depth: 5
task_model: fast

# The first phase reconstructs speech.
reference_fraction: 0.35
crop_seconds: 1.2
speeds: [80, 90, 95, 100, 100, 105, 110, 120]
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
    denoise: 0.0
    room: 0.2
    equalise: 0.7
    noise: 0.3
    level: 0.1
    band: 0.25
    codec: 0.0
    loudest_echo: 0
workers: 0
batch_size: 16
steps: 250  # Per epoch. A checkpoint is saved after each epoch.
epochs: 10
opt_class: !name:torch.optim.AdamW
    lr: 0.003
    betas: [0.9, 0.98]
    weight_decay: 0.1
    fused: True
lr_scheduler: !name:speechbrain_privacy.learning.schedules.warm_up_and_cosine
    warm_up: 0.04

# The second phase makes the task code audible to the classifier.
classifier: emotion
task_crop_seconds: 1.5
task_batch_size: 6
task_steps: 20
task_epochs: 10
label_weights: {sadness: 4}  # It is the hardest to keep.
anchor_weight: 0.4
task_opt_class: !name:torch.optim.Adam
    lr: 0.015

train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.synthesizer_training.job.SynthesizerSettings
