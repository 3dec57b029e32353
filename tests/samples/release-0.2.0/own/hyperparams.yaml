# TAAC: a task code that the processor can classify, with the rest sealed.
# Every corpus's recipe reads this file. Change a value on the command line:
#   python recipes/CREMA-D/train.py hparams/taac.yaml --data_folder D --fold 1

seed: 1234
corpus: custom
                      # The recipe fills this in.
data_folder: study.csv
label_map:       # New names for classes, as {old: new}.
more_corpora:       # As {name: {data_folder: D, label_map: M}}.
leave_out:       # One of those, to test on and not to train on.
# Which fifth of the speakers is tested, where the corpus has no split of its own.
# With all, each is tested in turn, and the model is then trained on everybody.
fold: auto  # That is all for a small corpus, and otherwise 0.
split_by: speaker  # The papers' "clip" or "window" shares speakers.
clips: false  # Whether each window is learned from and tested as a recording.
output_folder: own
cache_folder: own/features
audit: false  # Whether to end by attacking the model.

# Training speakers are also heard through other microphones and rooms, so that
# the model relies less on theirs. Or any SpeechBrain augmenter, or null.
augment:
augment_copies: 1

# The target. Null is the corpus's own choice.
task: classification  # Or regression.
# Of two classes. Otherwise it is the last in sorted order, unless that has a name
# such as well, healthy, control or "not depressed".
positive_label:
# For a small corpus, scores are fitted to training speakers who were held out,
# and the threshold is chosen on them: by default, to find 80% or more.
calibrate: false
sensitivity:       # The share of positives to find.
threshold:       # Or the probability that makes a positive.
strength: 10  # For the protected test results only: one model serves 5 to 25.

# The model. Each part is built when it is needed, and given the sizes that
# follow from the data.
window_seconds:       # Otherwise 2.
speech_detector: energy  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: false  # For long recordings: add pauses and the speaking rate.
int8: false  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: &id001 !name:own_parts.Bands {size: 16}
code: auto  # Or network, or ridge.
ridge_penalty: 3.0
dfsd: &id002 !name:own_parts.Squashed {hidden: 8, rest: 4}
fne: &id003 !name:own_parts.Uniform {reach: 0.3}
vpm: &id004 !name:own_parts.OwnVPM {hidden: 4, dropout: 0}
temperature: 1.0  # Above 1, every score is less sure.
decoder_hidden: 4

# Training
phases: &id005 [!name:own_parts.Jittered '', !name:speechbrain_privacy.taac.phases.ClearPhase '',
  !name:speechbrain_privacy.taac.phases.ProtectedPhase '']
epochs: &id006 [2, 2, 2]
epoch_counter: &id007 !name:speechbrain.utils.epoch_loop.EpochCounter
batch_size: 8
opt_class: &id008 !name:torch.optim.AdamW
  lr: 0.003
  weight_decay: 0.05
encoder_lr: 0.0005
tuning_lr: 0.002  # Phases II and III.
lr_scheduler: &id009 !name:speechbrain_privacy.learning.schedules.warm_up_and_cosine
train_logger: &id010 !name:speechbrain.utils.train_logger.FileTrainLogger
  save_file: own/train_log.txt
label_smoothing: 0.1
code_noise: 0.2
feature_noise: 0.0  # In standard deviations. Give the student front end 4.
losses: &id011
               # Of Phase I. Each takes the weight that is named after it.
  orthogonality: !name:speechbrain_privacy.taac.losses.Orthogonality
  reconstruction: !name:speechbrain_privacy.taac.losses.Reconstruction
  adversary:
  sentence: !name:speechbrain_privacy.taac.losses.SentenceInvariance
  channel: !name:speechbrain_privacy.taac.losses.ChannelInvariance
  sparse: !name:own_parts.Sparse
orthogonality_weight: 1.0
reconstruction_weight: 1.0
adversary_weight: 0.25
sentence_weight: 2.0  # Where the corpus says which sentence was read.
channel_weight: 1.0  # Where there are augmented copies.

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.TAACSettings
  seed: 1234
  corpus: custom
  data_folder: study.csv
  label_map:
  more_corpora:
  leave_out:
  fold: auto
  split_by: speaker
  clips: false
  output_folder: own
  cache_folder: own/features
  audit: false
  augment:
  augment_copies: 1
  task: classification
  positive_label:
  calibrate: false
  sensitivity:
  threshold:
  strength: 10
  window_seconds:
  speech_detector: energy
  pooling: voice
  timing: false
  int8: false
  front_end: *id001
  code: auto
  ridge_penalty: 3.0
  dfsd: *id002
  fne: *id003
  vpm: *id004
  temperature: 1.0
  decoder_hidden: 4
  phases: *id005
  epochs: *id006
  epoch_counter: *id007
  batch_size: 8
  opt_class: *id008
  encoder_lr: 0.0005
  tuning_lr: 0.002
  lr_scheduler: *id009
  train_logger: *id010
  label_smoothing: 0.1
  code_noise: 0.2
  feature_noise: 0.0
  losses: *id011
  orthogonality_weight: 1.0
  reconstruction_weight: 1.0
  adversary_weight: 0.25
  sentence_weight: 2.0
  channel_weight: 1.0
jitter: 0.5
twice: 1.0
