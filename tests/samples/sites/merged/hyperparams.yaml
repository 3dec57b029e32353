format: 2
kind: sisa
fingerprint: 43d4f2c2cc746086
facts:
  verdict: better than chance
  lineage: 17355da9e9b4ad4b
  unlearned: 0
  synthetic: false
  int8: false
  parts:
  - fingerprint: 22d4b49adb61bb0d
    verdict: too few people to tell
    lineage: 29e0ca4b298fa19f
    unlearned: 0
    membership_auc: 0.33
    adjusted_for: []
    weight: 0.4592
  - fingerprint: 670b46c395caa4bf
    verdict: too few people to tell
    lineage: 8a255f52dac77224
    unlearned: 0
    membership_auc: 0.3
    adjusted_for: []
    weight: 0.5408
  effective_speakers:
    a: 25.0
    b: 18.0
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
    gain: 16.87388070703997
    shift: 0.3324820357126529
# For SpeechBrain's EncoderClassifier. speechbrain-privacy skips these keys.
modules: !new:torch.nn.ModuleDict
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain_privacy.BundlePretrainer
  modules: !ref <modules>
  label_encoder: !ref <label_encoder>
