# TAAC: a task code that the processor can classify, with the rest sealed.
# Every corpus's recipe reads this file. Change a value on the command line:
#   python recipes/CREMA-D/train.py hparams/taac.yaml --data_folder D --fold 1

method: taac
seed: 1234
corpus: !PLACEHOLDER  # The recipe fills this in.
data_folder: null
fold: 0  # Which speakers are tested, where the corpus has no split of its own.
split_by: speaker  # The papers' "clip" or "window" shares speakers.
output_folder: !ref results/<corpus>/taac-fold<fold>
cache_folder: !ref <output_folder>/features
audit: False  # Whether to end by attacking the model.

# The target. Null is the corpus's own choice.
task: classification  # Or regression.
positive_label: null  # Of two classes; otherwise the last in sorted order.
threshold: null  # The probability that makes a positive; otherwise 0.5.
strength: 10  # For the protected test results only: one model serves 5 to 25.

# The model
window_seconds: null  # Otherwise 2.
front_end:
    name: whisper
    source: null  # For Whisper, openai/whisper-small.
    layers: null  # For Whisper, [4, 6, 8].
# A network learns the code from clips. From long recordings, whose labels are
# few, ridge regression does better, and has no hidden layer, rest or tiers.
code: auto  # Or network, or ridge.
ridge_penalty: 3.0
dfsd:
    hidden: 256
    width: null  # One less than the number of classes, from 1 to 5.
    rest: 32
    dropout: 0.5
fne:  # Standard deviations at strength 10.
    clip_noise: 0.15
    file_noise: 0.65
    half_windows: 2
    window_noise: 0.5
vpm:
    hidden: 64
    dropout: 0.1
decoder_hidden: 64

# Training
epochs: [30, 8, 10]  # Phases I, II and III.
batch_size: 128
opt_class: !name:torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05
encoder_lr: 0.0005
tuning_lr: 0.002  # Phases II and III.
label_smoothing: 0.1
code_noise: 0.2
orthogonality_weight: 1.0
reconstruction_weight: 1.0
adversary_weight: 0.25
sentence_weight: 2.0  # Where the corpus says which sentence was read.
