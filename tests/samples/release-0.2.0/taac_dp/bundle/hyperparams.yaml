format: 2
kind: taac
fingerprint: 7f9570186b909fa6
facts:
  leakage:
    bits: 2.5810046695049498
    factor: 5.983562400140535
  privacy:
    unit: speaker
    epsilon: 7.9803795372139446
    delta: 1.0e-05
    releases: 1
    total_epsilon: 7.9803795372139446
  synthetic: false
  lineage: bff3913a53504d97
  unlearned: 0
model:
  front_end:
    name: mfcc
    coefficients: 6
    window_seconds: 2.0
  dfsd:
    features: 12
    width: 2
    hidden: 0
    rest: 0
    dropout: 0.0
  fne:
    name: votes
    spare_bits: 1.0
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
