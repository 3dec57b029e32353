# SISA++: a classifier from which a speaker is removed exactly and cheaply.
# Every corpus's recipe reads this file. Change a value on the command line:
#   python recipes/CREMA-D/train.py hparams/sisa.yaml --data_folder D --head fcn

seed: 1234
corpus: !PLACEHOLDER  # The recipe fills this in.
data_folder: null
label_map: null  # New names for classes, as {old: new}.
more_corpora: null  # As {name: {data_folder: D, label_map: M}}.
leave_out: null  # One of those, to test on and not to train on.
# Which fifth of the speakers is tested, where the corpus has no split of its own.
# With all, each is tested in turn, and the model is then trained on everybody.
fold: auto  # That is all for a small corpus, and otherwise 0.
split_by: speaker  # The papers' "clip" or "window" shares speakers.
clips: False  # Whether each window is learned from and tested as a recording.
output_folder: !ref results/<corpus>/sisa-fold<fold>
cache_folder: !ref <output_folder>/features

# Training speakers are also heard through other microphones and rooms, so that
# the model relies less on theirs. Or any SpeechBrain augmenter, or null.
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
augment_copies: 1

# The target. Null is the corpus's own choice.
task: classification  # Or regression.
# Of two classes. Otherwise it is the last in sorted order, unless that has a name
# such as well, healthy, control or "not depressed".
positive_label: null
# For a small corpus, scores are fitted to training speakers who were held out,
# and the threshold is chosen on them: by default, to find 80% or more.
calibrate: auto
sensitivity: null  # The share of positives to find.
threshold: null  # Or the probability that makes a positive.

# The model
window_seconds: null  # Otherwise 2.
speech_detector: silero  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: False  # For long recordings: add pauses and the speaking rate.
int8: False  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: !apply:speechbrain_privacy.features.front_end.build_front_end
    # Or student, wav2vec2, wavlm, xls_r, xvector, mfcc, precomputed or protected.
    name: whisper
    source: null
    layers: null
head: ridge  # Or svm, fcn, cnn, transformer or a class.

# The ridge head is solved exactly, and reads nothing below its penalty.
ridge_penalty: null  # Otherwise 0.1, and more below 5,000 recordings and copies.

# The other heads
shards: 4
slices: 4
aggregation: average  # SISA++. Or SISA's vote, which cannot be published.
phase: !name:speechbrain_privacy.sisa.slices.SlicePhase
epochs: 20
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
patience: null  # Stop a slice after this many epochs with no better loss.
batch_size: 32
opt_class: !name:torch.optim.Adam
    lr: 0.0003  # At the paper's 0.001, shards drift too far apart to average.
    fused: True
lr_scheduler: null
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt
dropout: 0.2
label_smoothing: 0.1

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.SISASettings
    seed: !ref <seed>
    corpus: !ref <corpus>
    data_folder: !ref <data_folder>
    label_map: !ref <label_map>
    more_corpora: !ref <more_corpora>
    leave_out: !ref <leave_out>
    fold: !ref <fold>
    split_by: !ref <split_by>
    clips: !ref <clips>
    output_folder: !ref <output_folder>
    cache_folder: !ref <cache_folder>
    augment: !ref <augment>
    augment_copies: !ref <augment_copies>
    task: !ref <task>
    positive_label: !ref <positive_label>
    calibrate: !ref <calibrate>
    sensitivity: !ref <sensitivity>
    threshold: !ref <threshold>
    window_seconds: !ref <window_seconds>
    speech_detector: !ref <speech_detector>
    pooling: !ref <pooling>
    timing: !ref <timing>
    int8: !ref <int8>
    front_end: !ref <front_end>
    head: !ref <head>
    ridge_penalty: !ref <ridge_penalty>
    shards: !ref <shards>
    slices: !ref <slices>
    aggregation: !ref <aggregation>
    phase: !ref <phase>
    epochs: !ref <epochs>
    epoch_counter: !ref <epoch_counter>
    patience: !ref <patience>
    batch_size: !ref <batch_size>
    opt_class: !ref <opt_class>
    lr_scheduler: !ref <lr_scheduler>
    train_logger: !ref <train_logger>
    dropout: !ref <dropout>
    label_smoothing: !ref <label_smoothing>
