# TAAC with differential privacy: a linear model, trained with DP-SGD.
#   python recipes/CREMA-D/train.py hparams/taac_dp.yaml --data_folder D
# Every run on the same people spends its own budget, so do not tune on them.

seed: 1234  # It decides neither the noise nor the sampling.
corpus: !PLACEHOLDER  # The recipe fills this in.
data_folder: null
label_map: null  # New names for classes, as {old: new}.
more_corpora: null  # As {name: {data_folder: D, label_map: M}}.
leave_out: null  # One of those, to test on and not to train on.
fold: 0  # Which fifth is tested, where the corpus has no split; or all.
split_by: speaker  # The papers' "clip" shares speakers.
output_folder: !ref results/<corpus>/taac-dp-fold<fold>
cache_folder: !ref <output_folder>/features
audit: False  # Whether to end by attacking the model.

# The budget
epsilon: 8  # With null, the same model is trained with no privacy.
delta: 1.0e-5
unit: speaker  # Or clip, which says little about a person with many clips.

# Training speakers are also heard through other microphones and rooms, so that
# the model relies less on theirs. Or any SpeechBrain augmenter, or null.
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
augment_copies: 1

# The target, which is public. Null is the corpus's own choice.
task: classification  # Or regression.
labels: null  # The classes, as a list.
target_range: null  # For regression, [lowest, highest].
# Of two classes. Otherwise it is the last in sorted order, unless that has a name
# such as well, healthy, control or "not depressed".
positive_label: null
threshold: null  # The probability that makes a positive; otherwise 0.5.
strength: 10  # For the protected test results only.

# The model
window_seconds: null  # Otherwise 2.
speech_detector: silero  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: False  # For long recordings: add pauses and the speaking rate.
int8: False  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: !apply:speechbrain_privacy.features.front_end.build_front_end
    name: whisper
    source: null  # For Whisper, openai/whisper-small.
    layers: null  # For Whisper, [4, 6, 8].
# Public speech to fit the projection on. For the front end above, the package
# has one from LibriSpeech.
public_folder: null
dfsd: !new:speechbrain_privacy.taac.dfsd.DFSD
    width: null  # One less than the number of classes, from 1 to 5.
# A protected file holds one noisy tally, with a proved limit on what it leaks.
fne: !new:speechbrain_privacy.taac.votes.Votes
    spare_bits: 1.0  # At strength 10, beyond what the label alone would leak.
# Or the wide code for each window, which leaks more, and has no such limit:
# fne: !new:speechbrain_privacy.taac.noise.FNE
#     clip_noise: 0.15
#     file_noise: 0.65
#     half_windows: 2
#     window_noise: 0.5

# Training
steps: [120, 4, 4]  # Phases I, II and III.
sample_rate: 0.5
clip_norm:  # A speaker's gradient is the mean of their recordings'.
    speaker: null  # Otherwise 0.03, or 0.6 for two labels.
    clip: 0.4
opt_class: !name:torch.optim.SGD
    lr: 15
    momentum: 0.8
lr_scheduler: !name:speechbrain_privacy.learning.schedules.hold_and_fall
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
noise_reach: 0.15  # Lowers the learning rate as the noise grows.

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.PrivateSettings
    seed: !ref <seed>
    corpus: !ref <corpus>
    data_folder: !ref <data_folder>
    label_map: !ref <label_map>
    more_corpora: !ref <more_corpora>
    leave_out: !ref <leave_out>
    fold: !ref <fold>
    split_by: !ref <split_by>
    output_folder: !ref <output_folder>
    cache_folder: !ref <cache_folder>
    audit: !ref <audit>
    epsilon: !ref <epsilon>
    delta: !ref <delta>
    unit: !ref <unit>
    augment: !ref <augment>
    augment_copies: !ref <augment_copies>
    task: !ref <task>
    labels: !ref <labels>
    target_range: !ref <target_range>
    positive_label: !ref <positive_label>
    threshold: !ref <threshold>
    strength: !ref <strength>
    window_seconds: !ref <window_seconds>
    speech_detector: !ref <speech_detector>
    pooling: !ref <pooling>
    timing: !ref <timing>
    int8: !ref <int8>
    front_end: !ref <front_end>
    public_folder: !ref <public_folder>
    dfsd: !ref <dfsd>
    fne: !ref <fne>
    steps: !ref <steps>
    sample_rate: !ref <sample_rate>
    clip_norm: !ref <clip_norm>
    opt_class: !ref <opt_class>
    lr_scheduler: !ref <lr_scheduler>
    epoch_counter: !ref <epoch_counter>
    noise_reach: !ref <noise_reach>
