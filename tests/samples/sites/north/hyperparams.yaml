format: 1
kind: sisa
fingerprint: 22d4b49adb61bb0d
facts:
  verdict: too few people to tell
  adjusted_for: []
  effective_speakers:
    a: 12.0
    b: 8.0
  synthetic: false
  lineage: 29e0ca4b298fa19f
  unlearned: 0
  membership_auc: 0.33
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
