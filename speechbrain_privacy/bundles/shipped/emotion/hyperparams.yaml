format: 2
kind: taac
fingerprint: 5d35ca1ba8ba9250
facts:
  leakage:
    bits: 3.5784179530920626
    factor: 11.945687266662457
  synthetic: false
  lineage: dadab637f46c8802
  unlearned: 0
  int8: true
  verdict: better than chance
model:
  front_end:
    name: whisper
    source: openai/whisper-small
    layers:
    - 4
    - 6
    - 8
    window_seconds: 2.0
    speech_detector: silero
    pooling: voice
  dfsd:
    features: 2304
    hidden: 256
    width: 5
    rest: 32
    dropout: 0.5
  fne:
    name: votes
    spare_bits: 1.0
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
  temperature: 0.9
# For SpeechBrain's EncoderClassifier. speechbrain-privacy skips these keys.
modules: !new:torch.nn.ModuleDict
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain_privacy.BundlePretrainer
  modules: !ref <modules>
  label_encoder: !ref <label_encoder>
