format: 1
kind: taac
fingerprint: 4357fe248ef6f13b
facts:
  synthetic: true
  lineage: b8455c7673b8177c
  unlearned: 1
model:
  front_end:
    name: mfcc
    coefficients: 4
    window_seconds: 2.0
  dfsd:
    features: 8
    hidden: 4
    width: 2
    rest: 2
    dropout: 0.5
  fne:
    clip_noise: 0.15
    file_noise: 0.65
    half_windows: 2
    window_noise: 0.5
  vpm:
    hidden: 4
    dropout: 0.1
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
