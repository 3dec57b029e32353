format: 2
kind: brain
fingerprint: 74dab3c08af25c0f
facts:
  verdict: too few people to tell
  synthetic: false
  lineage: 37964f6c8ed84d48
  unlearned: 0
model:
  front_end:
    name: Brain
    class: Regressor
  aggregation: ensemble
  shards: 2
  task:
    labels: []
    threshold: 0.5
    mean: 0.0
    std: 1.0
    limits: []
