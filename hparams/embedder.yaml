# Train the speaker embedder that diarization uses:
#   python recipes/embedder/train.py hparams/embedder.yaml --data_folder corpora

seed: 1234
corpus: !PLACEHOLDER  # Set by the recipe.
data_folder: null
output_folder: !ref results/<corpus>
fold: 0  # This fifth of the speakers is held out.
leave_out: [EmoDB]  # Held-out corpora, for cross-corpus evaluation.
speech_detector: silero

channels: [16, 32, 48]
width: 192
embedding_size: 128

crop_seconds: 1.2
speeds: [90, 100, 110]
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
    denoise: 0.1
    room: 0.4
    equalise: 0.7
    noise: 0.4
    level: 0.15
    band: 0.35
    codec: 0.03
    loudest_echo: 12
workers: 0
batch_size: 128
steps: 100  # Per epoch. A checkpoint is saved after each epoch.
epochs: 18
margin: 0.2
logit_scale: 30.0
opt_class: !name:torch.optim.Muon
    lr: 0.004
    momentum: 0.9
    weight_decay: 0.1
    adjust_lr_fn: match_rms_adamw
lr_scheduler: !name:speechbrain_privacy.learning.schedules.warm_up_and_cosine
    warm_up: 0.02
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.embedder_training.job.EmbedderSettings
