format: 2
kind: taac
fingerprint: facf82595a60d6fe
facts:
  synthetic: true
  lineage: e63ff6ab067a4416
  unlearned: 0
model:
  front_end:
    name: mfcc
    coefficients: 40
    window_seconds: 2.0
  dfsd:
    features: 80
    hidden: 4
    width: 2
    rest: 2
    dropout: 0.5
  fne:
    clip_noise: 0.15
    file_noise: 0.9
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
