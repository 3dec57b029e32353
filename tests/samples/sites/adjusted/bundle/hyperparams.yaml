format: 1
kind: sisa
fingerprint: dcb47d631c5e642f
facts:
  verdict: too few people to tell
  adjusted_for:
  - room
  effective_speakers:
    a: 6.1
    b: 4.7
  synthetic: false
  lineage: b371787dd04bad4c
  unlearned: 0
  membership_auc: 0.63
model:
  front_end:
    name: precomputed
    source: trillsson
    window_seconds: 2.0
  head:
    name: ridge
  features: 12
  members: 1
  task:
    labels:
    - a
    - b
    threshold: 0.5
    mean: 0.0
    std: 1.0
# For SpeechBrain's EncoderClassifier. speechbrain-privacy skips these keys.
modules: !new:torch.nn.ModuleDict
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain_privacy.BundlePretrainer
  modules: !ref <modules>
  label_encoder: !ref <label_encoder>
