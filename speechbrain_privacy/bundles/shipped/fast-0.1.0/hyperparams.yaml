format: 1
kind: taac
fingerprint: 075cd70ed87b683d
facts:
  synthetic: false
  lineage: fabfd779aec19231
  unlearned: 0
model:
  front_end:
    name: whisper
    source: openai/whisper-base
    layers:
    - 1
    - 2
    - 3
    window_seconds: 2.0
  dfsd:
    features: 1536
    hidden: 256
    width: 5
    rest: 32
    dropout: 0.5
  fne:
    clip_noise: 0.15
    file_noise: 0.65
    half_windows: 2
    window_noise: 0.5
  vpm:
    hidden: 64
    dropout: 0.1
  task:
    labels:
    - anger
    - disgust
    - fear
    - happiness
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
# For SpeechBrain's EncoderClassifier. speechbrain-privacy skips these keys.
modules: !new:torch.nn.ModuleDict
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain_privacy.BundlePretrainer
  modules: !ref <modules>
  label_encoder: !ref <label_encoder>
