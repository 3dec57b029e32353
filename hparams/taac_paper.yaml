# TAAC as published: a waveform autoencoder and Algorithm 1. It is a baseline
# for the audit, and gives no privacy: subtracting the mean inverts it.
#   speechbrain-privacy audit ... --paper hparams/taac_paper.yaml

seed: 1234

# The paper's widths are [32000, 8000, 2000]. Audio is split into segments of
# the first width; these smaller widths train on two CPU cores.
widths: [100, 80, 64]
window_seconds: 2

# The paper's settings
dropout: 0.2
orthogonality_weight: 10
reconstruction_weight: 10
batch_size: 32
epochs: 10
strengths: [5, 10, 25]
opt_class: !name:torch.optim.AdamW
    lr: 0.0001
    weight_decay: 0.01

# The paper does not specify these.
label_smoothing: 0.1
demonstration_key: [3, 1, 4, 1, 5, 9, 2, 6]
