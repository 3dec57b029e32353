# TAAC: releases a task code that the processor can classify, and seals the audio.
# Every corpus's train.py accepts this file. Override a key on the command line:
#   python recipes/CREMA-D/train.py hparams/taac.yaml --data_folder D --fold 1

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
output_folder: !ref results/<corpus>/taac-fold<fold>
cache_folder: !ref <output_folder>/features
audit: False  # Runs a privacy audit after training.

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
strength: 10  # Used only for testing: one model supports strengths 5 to 25.

# Model. Each component is constructed on use, with sizes inferred from the data.
window_seconds: null  # With null, the corpus default or 2.
speech_detector: silero  # Or energy, which treats any loud sound as speech.
pooling: voice  # Weights Whisper's loud frames more. Or all, for uniform.
timing: False  # Adds pause and speaking-rate features, for long recordings.
words: False  # Adds sentence embeddings of the participant's words.
int8: False  # Runs Whisper in int8 on an x86 CPU, which is faster.
front_end: !apply:speechbrain_privacy.features.front_end.build_front_end
    name: whisper
    source: null  # With null, openai/whisper-small.
    layers: null  # With null, [4, 6, 8].
# How Phase I learns the task code. A network suits short clips. Ridge regression
# suits long recordings and per-speaker labels: it is one linear projection, and
# ignores the hidden, rest and dropout of dfsd.
code: auto  # Or network, or ridge.
ridge_penalty: 3.0
dfsd: !new:speechbrain_privacy.taac.dfsd.DFSD
    hidden: 256
    width: null  # With null, the class count minus 1, clamped to [1, 5].
    rest: 32
    dropout: 0.5
# Votes releases one noisy tally per file, with a proved leakage bound.
fne: !new:speechbrain_privacy.taac.votes.Votes
    spare_bits: 1.0  # Leakage at strength 10, in addition to that of the label.
# FNE releases the wide code per window, which leaks more and has no bound:
# fne: !new:speechbrain_privacy.taac.noise.FNE
#     clip_noise: 0.15
#     file_noise: 0.65
#     half_windows: 2
#     window_noise: 0.5
vpm: !new:speechbrain_privacy.taac.vpm.VPM
    hidden: 64
    dropout: 0.1
temperature: 1.0  # Divides the logits. Values above 1 lower the confidence.
decoder_hidden: 64

# Training
phases:
    - !name:speechbrain_privacy.taac.phases.DecompositionPhase
    - !name:speechbrain_privacy.taac.phases.ClearPhase
    - !name:speechbrain_privacy.taac.phases.ProtectedPhase
epochs: [30, 8, 10]
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
batch_size: 128
opt_class: !name:torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05
encoder_lr: 0.0005
tuning_lr: 0.002  # Phases II and III.
lr_scheduler: !name:speechbrain_privacy.learning.schedules.warm_up_and_cosine
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt
label_smoothing: 0.1
code_noise: 0.2
feature_noise: 0.0  # In standard deviations. Use 4 with the student front end.
losses:  # Phase I losses. The loss NAME is scaled by NAME_weight.
    orthogonality: !new:speechbrain_privacy.taac.losses.Orthogonality
    reconstruction: !new:speechbrain_privacy.taac.losses.Reconstruction
    adversary: !new:speechbrain_privacy.taac.losses.SpeakerAdversary
    sentence: !new:speechbrain_privacy.taac.losses.SentenceInvariance
    channel: !new:speechbrain_privacy.taac.losses.ChannelInvariance
orthogonality_weight: 1.0
reconstruction_weight: 1.0
adversary_weight: 0.25
sentence_weight: 2.0  # Applies if the corpus has sentence IDs.
channel_weight: 1.0  # Applies if there are augmented copies.

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.training.settings.TAACSettings
