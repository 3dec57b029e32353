format: 1
kind: taac
fingerprint: 067a7dc550d79ac9
facts:
  privacy:
    unit: speaker
    epsilon: 7.982781602585248
    delta: 1.0e-05
    releases: 2
    total_epsilon: 11.1638717251276
  synthetic: true
  lineage: f9cfdcee675de205
  unlearned: 1
model:
  front_end:
    name: mfcc
    coefficients: 4
    window_seconds: 2.0
  dfsd:
    features: 8
    width: 2
    hidden: 0
    rest: 0
    dropout: 0.0
  fne:
    clip_noise: 0.15
    file_noise: 0.65
    half_windows: 2
    window_noise: 0.5
  vpm:
    hidden: 0
    dropout: 0.0
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
