format: 2
kind: taac
fingerprint: 862d2ef26bcd6628
facts:
  leakage:
    bits: 2.5810046695049498
    factor: 5.983562400140535
  synthetic: false
  lineage: f14d37ce3097087d
  unlearned: 0
  verdict: too few people to tell
model:
  front_end:
    name: mfcc
    coefficients: 6
    window_seconds: 2.0
  dfsd:
    features: 12
    hidden: 8
    width: 2
    rest: 4
    dropout: 0.5
  fne:
    name: votes
    spare_bits: 1.0
  vpm:
    hidden: 8
    dropout: 0.1
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
