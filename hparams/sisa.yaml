# SISA++: a classifier that supports exact and cheap unlearning of a speaker.
# Every corpus's train.py accepts this file. Override a key on the command line:
#   python recipes/CREMA-D/train.py hparams/sisa.yaml --data_folder D --head fcn

seed: 1234
corpus: !PLACEHOLDER  # Set by train.py.
data_folder: null
label_column: null  # The label column of the study table, if not "label".
label_map: null  # Renames classes, as {old: new}.
more_corpora: null  # Extra corpora, as {name: {data_folder: D, label_map: M}}.
leave_out: null  # The name of a corpus to use only for testing.
# The test fold of speakers (0 to 4), if the corpus has no predefined split.
# "all" cross-validates, and then trains the final model on every speaker.
fold: auto  # "all" for a small corpus, and otherwise 0.
split_by: speaker  # clip and window, as in the papers, are not speaker-disjoint.
clips: False  # Trains and tests on each window as a separate recording.
# A second voice is removed: the one in this sample (or list of samples), or else
# the one that recurs across participants.
# A transcript or a channel takes precedence.
interviewer: null
all_speakers: False  # Uses every voice, with no diarization.
output_folder: !ref results/<corpus>/sisa-fold<fold>
cache_folder: !ref <output_folder>/features

# Simulates other microphones and rooms for the training split, to make the model
# robust to the channel. Or any SpeechBrain augmenter, or null.
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
augment_copies: 1

# Target. null selects the corpus default.
task: classification  # Or regression.
# The positive class of a binary task. With null, the last in sorted order, unless
# its name is negative, such as well, healthy, control or "not depressed".
positive_label: null
# For a small corpus, auto calibrates the scores on held-out training speakers,
# and chooses the threshold on them, by default for a sensitivity of at least 80%.
calibrate: auto
sensitivity: null  # The target true positive rate.
threshold: null  # Or a fixed probability threshold for the positive class.
# Training weights speakers so that these columns do not predict the label.
# auto is site, room and device (or else background), age and sex. [] is none.
adjust_for: auto

# Model
window_seconds: null  # With null, the corpus default or 2.
speech_detector: silero  # Or energy, which treats any loud sound as speech.
pooling: voice  # Weights Whisper's loud frames more. Or all, for uniform.
timing: False  # Adds pause and speaking-rate features, for long recordings.
words: False  # Adds sentence embeddings of the participant's words.
int8: False  # Runs Whisper in int8 on an x86 CPU, which is faster.
front_end: !apply:speechbrain_privacy.features.front_end.build_front_end
    # Or student, wav2vec2, wavlm, xls_r, xvector, mfcc, precomputed or protected.
    name: whisper
    source: null
    layers: null
head: ridge  # Or svm, fcn, cnn, transformer or a class.

# The ridge head has a closed-form solution, and ignores the next section.
ridge_penalty: null  # With null, 0.1; higher below 5,000 recordings and copies.

# Other heads
shards: 4
slices: 4
aggregation: average  # SISA++. Or SISA's vote, which cannot be published.
phase: !name:speechbrain_privacy.sisa.slices.SlicePhase
epochs: 20
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
patience: null  # Epochs without a lower validation loss before a slice stops.
batch_size: 32
opt_class: !name:torch.optim.Adam
    lr: 0.0003  # At the paper's 0.001, shards diverge too much to average.
    fused: True
lr_scheduler: null
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt
dropout: 0.2
label_smoothing: 0.1

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.training.settings.SISASettings
