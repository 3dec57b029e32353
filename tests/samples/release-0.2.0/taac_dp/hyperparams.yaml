# TAAC with differential privacy: a linear model, trained with DP-SGD.
#   python recipes/CREMA-D/train.py hparams/taac_dp.yaml --data_folder D
# Every run on the same people spends its own budget, so do not tune on them.

seed: 1234  # It decides neither the noise nor the sampling.
corpus: custom
                      # The recipe fills this in.
data_folder: study.csv
label_map:       # New names for classes, as {old: new}.
more_corpora:       # As {name: {data_folder: D, label_map: M}}.
leave_out:       # One of those, to test on and not to train on.
fold: 0  # Which fifth is tested, where the corpus has no split; or all.
split_by: speaker  # The papers' "clip" shares speakers.
output_folder: taac_dp
cache_folder: taac_dp/features
audit: false  # Whether to end by attacking the model.

# The budget
epsilon: 8  # With null, the same model is trained with no privacy.
delta: 1.0e-5
unit: speaker  # Or clip, which says little about a person with many clips.

# Training speakers are also heard through other microphones and rooms, so that
# the model relies less on theirs. Or any SpeechBrain augmenter, or null.
augment: &id001 !name:speechbrain_privacy.audio.channels.RandomChannel
augment_copies: 1

# The target, which is public. Null is the corpus's own choice.
task: classification  # Or regression.
labels: &id002 [anger, neutral, sadness] # The classes, as a list.
target_range:       # For regression, [lowest, highest].
# Of two classes. Otherwise it is the last in sorted order, unless that has a name
# such as well, healthy, control or "not depressed".
positive_label:
threshold:       # The probability that makes a positive; otherwise 0.5.
strength: 10  # For the protected test results only.

# The model
window_seconds:       # Otherwise 2.
speech_detector: energy  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: false  # For long recordings: add pauses and the speaking rate.
int8: false  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: &id003 !apply:speechbrain_privacy.features.front_end.build_front_end
  name: mfcc
  source:         # For Whisper, openai/whisper-small.
  layers:         # For Whisper, [4, 6, 8].
# Public speech to fit the projection on. For the front end above, the package
# has one from LibriSpeech.
  coefficients: 6
public_folder: public
dfsd: &id004 !name:speechbrain_privacy.taac.dfsd.DFSD
  width:         # One less than the number of classes, from 1 to 5.
# A protected file holds one noisy tally, with a proved limit on what it leaks.
fne: &id005 !name:speechbrain_privacy.taac.votes.Votes
  spare_bits: 1.0    # At strength 10, beyond what the label alone would leak.
# Or the wide code for each window, which leaks more, and has no such limit:
# fne: !new:speechbrain_privacy.taac.noise.FNE
#     clip_noise: 0.15
#     file_noise: 0.65
#     half_windows: 2
#     window_noise: 0.5

# Training
steps: &id006 [2, 2, 2] # Phases I, II and III.
sample_rate: 0.5
clip_norm: &id007
                  # A speaker's gradient is the mean of their recordings'.
  speaker:         # Otherwise 0.03, or 0.6 for two labels.
  clip: 0.4
opt_class: &id008 !name:torch.optim.SGD
  lr: 15
  momentum: 0.8
lr_scheduler: &id009 !name:speechbrain_privacy.learning.schedules.hold_and_fall
epoch_counter: &id010 !name:speechbrain.utils.epoch_loop.EpochCounter
noise_reach: 0.15  # Lowers the learning rate as the noise grows.

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.PrivateSettings
  seed: 1234
  corpus: custom
  data_folder: study.csv
  label_map:
  more_corpora:
  leave_out:
  fold: 0
  split_by: speaker
  output_folder: taac_dp
  cache_folder: taac_dp/features
  audit: false
  epsilon: 8
  delta: 1.0e-5
  unit: speaker
  augment: *id001
  augment_copies: 1
  task: classification
  labels: *id002
  target_range:
  positive_label:
  threshold:
  strength: 10
  window_seconds:
  speech_detector: energy
  pooling: voice
  timing: false
  int8: false
  front_end: *id003
  public_folder: public
  dfsd: *id004
  fne: *id005
  steps: *id006
  sample_rate: 0.5
  clip_norm: *id007
  opt_class: *id008
  lr_scheduler: *id009
  epoch_counter: *id010
  noise_reach: 0.15
