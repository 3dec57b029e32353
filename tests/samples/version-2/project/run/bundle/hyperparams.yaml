format: 1
kind: sisa
fingerprint: 7f46154e189c8ee1
facts:
  synthetic: true
  lineage: 5cea89319c9987b5
  unlearned: 0
model:
  front_end:
    name: mfcc
    coefficients: 4
    window_seconds: 2.0
  head:
    name: ridge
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
