format: 1
kind: sisa
fingerprint: b4de44e990e259db
facts:
  synthetic: false
  lineage: 00ab7425df1d55f8
  unlearned: 0
  int8: true
  verdict: better than chance
model:
  front_end:
    name: student
    source: student-1
    window_seconds: 2.0
    speech_detector: silero
    pooling: voice
  head:
    name: ridge
  features: 2304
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
