format: 1
kind: sisa
fingerprint: 32c529e56254e6d0
facts:
  synthetic: true
  lineage: ed77398bbae528f8
  unlearned: 1
model:
  front_end:
    name: mfcc
    coefficients: 4
    window_seconds: 2.0
  head:
    name: svm
  features: 8
  members: 1
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
