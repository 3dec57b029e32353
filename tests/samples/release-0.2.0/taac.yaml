# TAAC: a task code that the processor can classify, with the rest sealed.
# Every corpus's recipe reads this file. Change a value on the command line:
#   python recipes/CREMA-D/train.py hparams/taac.yaml --data_folder D --fold 1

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
output_folder: !ref results/<corpus>/taac-fold<fold>
cache_folder: !ref <output_folder>/features
audit: False  # Whether to end by attacking the model.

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
strength: 10  # For the protected test results only: one model serves 5 to 25.

# The model. Each part is built when it is needed, and given the sizes that
# follow from the data.
window_seconds: null  # Otherwise 2.
speech_detector: silero  # Or energy, which takes any loud sound for speech.
pooling: voice  # Whisper's loud frames count for more; or all alike.
timing: False  # For long recordings: add pauses and the speaking rate.
int8: False  # Whether Whisper runs in int8 on an x86 CPU, which is faster.
front_end: !apply:speechbrain_privacy.features.front_end.build_front_end
    name: whisper
    source: null  # For Whisper, openai/whisper-small.
    layers: null  # For Whisper, [4, 6, 8].
# A network learns the code from clips. Where recordings are long, or a label is
# a person's, ridge regression does better. It has no hidden layer, rest or tiers.
code: auto  # Or network, or ridge.
ridge_penalty: 3.0
dfsd: !new:speechbrain_privacy.taac.dfsd.DFSD
    hidden: 256
    width: null  # One less than the number of classes, from 1 to 5.
    rest: 32
    dropout: 0.5
# A protected file holds one noisy tally, with a proved limit on what it leaks.
fne: !new:speechbrain_privacy.taac.votes.Votes
    spare_bits: 1.0  # At strength 10, beyond what the label alone would leak.
# Or the wide code for each window, which leaks more, and has no such limit:
# fne: !new:speechbrain_privacy.taac.noise.FNE
#     clip_noise: 0.15
#     file_noise: 0.65
#     half_windows: 2
#     window_noise: 0.5
vpm: !new:speechbrain_privacy.taac.vpm.VPM
    hidden: 64
    dropout: 0.1
temperature: 1.0  # Above 1, every score is less sure.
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
feature_noise: 0.0  # In standard deviations. Give the student front end 4.
losses:  # Of Phase I. Each takes the weight that is named after it.
    orthogonality: !new:speechbrain_privacy.taac.losses.Orthogonality
    reconstruction: !new:speechbrain_privacy.taac.losses.Reconstruction
    adversary: !new:speechbrain_privacy.taac.losses.SpeakerAdversary
    sentence: !new:speechbrain_privacy.taac.losses.SentenceInvariance
    channel: !new:speechbrain_privacy.taac.losses.ChannelInvariance
orthogonality_weight: 1.0
reconstruction_weight: 1.0
adversary_weight: 0.25
sentence_weight: 2.0  # Where the corpus says which sentence was read.
channel_weight: 1.0  # Where there are augmented copies.

# All of the above, checked before any work begins.
settings: !new:speechbrain_privacy.training.settings.TAACSettings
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
    audit: !ref <audit>
    augment: !ref <augment>
    augment_copies: !ref <augment_copies>
    task: !ref <task>
    positive_label: !ref <positive_label>
    calibrate: !ref <calibrate>
    sensitivity: !ref <sensitivity>
    threshold: !ref <threshold>
    strength: !ref <strength>
    window_seconds: !ref <window_seconds>
    speech_detector: !ref <speech_detector>
    pooling: !ref <pooling>
    timing: !ref <timing>
    int8: !ref <int8>
    front_end: !ref <front_end>
    code: !ref <code>
    ridge_penalty: !ref <ridge_penalty>
    dfsd: !ref <dfsd>
    fne: !ref <fne>
    vpm: !ref <vpm>
    temperature: !ref <temperature>
    decoder_hidden: !ref <decoder_hidden>
    phases: !ref <phases>
    epochs: !ref <epochs>
    epoch_counter: !ref <epoch_counter>
    batch_size: !ref <batch_size>
    opt_class: !ref <opt_class>
    encoder_lr: !ref <encoder_lr>
    tuning_lr: !ref <tuning_lr>
    lr_scheduler: !ref <lr_scheduler>
    train_logger: !ref <train_logger>
    label_smoothing: !ref <label_smoothing>
    code_noise: !ref <code_noise>
    feature_noise: !ref <feature_noise>
    losses: !ref <losses>
    orthogonality_weight: !ref <orthogonality_weight>
    reconstruction_weight: !ref <reconstruction_weight>
    adversary_weight: !ref <adversary_weight>
    sentence_weight: !ref <sentence_weight>
    channel_weight: !ref <channel_weight>
