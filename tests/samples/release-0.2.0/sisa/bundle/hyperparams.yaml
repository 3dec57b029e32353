format: 1
kind: sisa
fingerprint: 1ed0470e81e1995d
facts:
  synthetic: false
  lineage: 5bcc62d978acd200
  unlearned: 0
  verdict: too few people to tell
model:
  front_end:
    name: mfcc
    coefficients: 6
    window_seconds: 2.0
  head:
    name: svm
  features: 12
  members: 1
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
