# SISA++: a classifier from which a speaker is removed exactly and cheaply.
# Every corpus's recipe reads this file. Change a value on the command line:
#   python recipes/CREMA-D/train.py hparams/sisa.yaml --data_folder D --head fcn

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
output_folder: sisa
cache_folder: sisa/features

# Training speakers are also heard through other microphones and rooms, so that
# the model relies less on theirs. Or any SpeechBrain augmenter, or null.
augment: &id001 !name:speechbrain_privacy.audio.channels.RandomChannel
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

# The model
window_seconds:       # Otherwise 2.
speech_detector: energy  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: false  # For long recordings: add pauses and the speaking rate.
int8: false  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: &id002 !apply:speechbrain_privacy.features.front_end.build_front_end
    # Or student, wav2vec2, wavlm, xls_r, xvector, mfcc, precomputed or protected.
  name: mfcc
  source:
  layers:
  coefficients: 6
head: svm    # Or svm, fcn, cnn, transformer or a class.

# The ridge head is solved exactly, and reads nothing below its penalty.
ridge_penalty:       # Otherwise 0.1, and more below 5,000 recordings and copies.

# The other heads
shards: 2
slices: 2
aggregation: average  # SISA++. Or SISA's vote, which cannot be published.
phase: &id003 !name:speechbrain_privacy.sisa.slices.SlicePhase
epochs: 2
epoch_counter: &id004 !name:speechbrain.utils.epoch_loop.EpochCounter
patience:       # Stop a slice after this many epochs with no better loss.
batch_size: 32
opt_class: &id005 !name:torch.optim.Adam
  lr: 0.0003    # At the paper's 0.001, shards drift too far apart to average.
  fused: true
lr_scheduler:
train_logger: &id006 !name:speechbrain.utils.train_logger.FileTrainLogger
  save_file: sisa/train_log.txt
dropout: 0.2
label_smoothing: 0.1

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.SISASettings
  seed: 1234
  corpus: custom
  data_folder: study.csv
  label_map:
  more_corpora:
  leave_out:
  fold: auto
  split_by: speaker
  clips: false
  output_folder: sisa
  cache_folder: sisa/features
  augment: *id001
  augment_copies: 1
  task: classification
  positive_label:
  calibrate: false
  sensitivity:
  threshold:
  window_seconds:
  speech_detector: energy
  pooling: voice
  timing: false
  int8: false
  front_end: *id002
  head: svm
  ridge_penalty:
  shards: 2
  slices: 2
  aggregation: average
  phase: *id003
  epochs: 2
  epoch_counter: *id004
  patience:
  batch_size: 32
  opt_class: *id005
  lr_scheduler:
  train_logger: *id006
  dropout: 0.2
  label_smoothing: 0.1
