# TAAC with differential privacy: a linear model, trained with DP-SGD.
#   python recipes/CREMA-D/train.py hparams/taac_dp.yaml --data_folder D
# Each run on the same speakers spends more privacy budget: do not tune on them.

seed: 1234  # Does not seed the DP noise or the batch sampling.
corpus: !PLACEHOLDER  # Set by train.py.
data_folder: null
label_column: null  # The label column of the study table, if not "label".
label_map: null  # Renames classes, as {old: new}.
more_corpora: null  # Extra corpora, as {name: {data_folder: D, label_map: M}}.
leave_out: null  # The name of a corpus to use only for testing.
fold: 0  # The test fold (0 to 4), if the corpus has no split. Or all.
split_by: speaker  # clip, as in the papers, is not speaker-disjoint.
# A second voice is removed: the one in this sample (or list of samples), or else
# the one that recurs across participants.
# A transcript or a channel takes precedence.
interviewer: null
all_speakers: False  # Uses every voice, with no diarization.
output_folder: !ref results/<corpus>/taac-dp-fold<fold>
cache_folder: !ref <output_folder>/features
audit: False  # Runs a privacy audit after training.

# Privacy budget
epsilon: 8  # null trains the same model without privacy.
delta: 1.0e-5
unit: speaker  # Or clip, a weak guarantee for a speaker with many clips.

# Simulates other microphones and rooms for the training split, to make the model
# robust to the channel. Or any SpeechBrain augmenter, or null.
augment: !new:speechbrain_privacy.audio.channels.RandomChannel
augment_copies: 1

# Target, which is treated as public. null selects the corpus default.
task: classification  # Or regression.
labels: null  # The list of class labels.
target_range: null  # For regression, [minimum, maximum].
# The positive class of a binary task. With null, the last in sorted order, unless
# its name is negative, such as well, healthy, control or "not depressed".
positive_label: null
threshold: null  # The probability threshold of the positive class; null is 0.5.
# Training weights speakers so that these columns do not predict the label.
# auto is site, room, device, age and sex. [] is none.
adjust_for: auto
strength: 10  # Used only for the protected test results.

# Model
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
# A directory of public speech to fit the projection on. For the front end above,
# the package includes a projection fitted on LibriSpeech.
public_folder: null
dfsd: !new:speechbrain_privacy.taac.dfsd.DFSD
    width: null  # With null, the class count minus 1, clamped to [1, 5].
# Votes releases one noisy tally per file, with a proved leakage bound.
fne: !new:speechbrain_privacy.taac.votes.Votes
    spare_bits: 1.0  # Leakage at strength 10, in addition to that of the label.
# FNE releases the wide code per window, which leaks more and has no bound:
# fne: !new:speechbrain_privacy.taac.noise.FNE
#     clip_noise: 0.15
#     file_noise: 0.65
#     half_windows: 2
#     window_noise: 0.5

# Training
steps: [120, 4, 4]  # Phases I, II and III.
sample_rate: 0.5
clip_norm:  # A speaker's gradient is the mean over their recordings.
    speaker: null  # With null, 0.03, or 0.6 for two labels.
    clip: 0.4
opt_class: !name:torch.optim.SGD
    lr: 15
    momentum: 0.8
lr_scheduler: !name:speechbrain_privacy.learning.schedules.hold_and_fall
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
noise_reach: 0.15  # Lowers the learning rate as the noise grows.

# Each key above is passed to the field of the same name, and validated.
settings: !new:speechbrain_privacy.training.settings.PrivateSettings
