format: 1
kind: sisa
fingerprint: 01083ab6eaed3311
facts:
  synthetic: true
  lineage: 406920abde7027ff
  unlearned: 1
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
