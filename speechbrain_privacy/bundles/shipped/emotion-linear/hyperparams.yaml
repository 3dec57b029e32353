format: 1
kind: sisa
fingerprint: 7669ca9e5ed097af
facts:
  synthetic: false
  lineage: fa86f07036d73bc4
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
