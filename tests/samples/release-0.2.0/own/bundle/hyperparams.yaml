format: 2
kind: taac
fingerprint: 702a634ad46bf143
facts:
  synthetic: false
  lineage: ca89daeb7a5f9ad8
  unlearned: 0
  verdict: too few people to tell
model:
  front_end:
    name: own_parts:Bands
    size: 16
    window_seconds: 2.0
  dfsd:
    features: 9
    name: own_parts:Squashed
    hidden: 8
    rest: 4
    width: 2
  fne:
    name: own_parts:Uniform
    reach: 0.3
  vpm:
    name: own_parts:OwnVPM
    hidden: 4
    dropout: 0
  task:
    labels:
    - anger
    - neutral
    - sadness
    threshold: 0.5
    mean: 0.0
    std: 1.0
