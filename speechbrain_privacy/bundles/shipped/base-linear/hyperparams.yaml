format: 1
kind: sisa
fingerprint: ea345de1c78a8a12
facts:
  synthetic: false
  lineage: 7d557c249e7964f8
  unlearned: 0
  int8: true
  verdict: better than chance
model:
  front_end:
    name: whisper
    source: openai/whisper-base
    layers:
    - 1
    - 2
    - 3
    window_seconds: 2.0
    speech_detector: silero
    pooling: voice
  head:
    name: ridge
  features: 1536
  members: 1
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
