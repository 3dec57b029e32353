# Grid search: front ends x heads x shards x removed speakers x aggregations.
#   python recipes/CREMA-D/cookbook.py hparams/cookbook.yaml --data_folder D
# Running it again resumes after an interruption, or after extending a list.

corpus: !PLACEHOLDER  # Set by cookbook.py.
data_folder: null
label_column: null  # The label column of the study table, if not "label".
fold: 0
task: classification  # Or regression.
output_folder: !ref results/<corpus>/cookbook
cache_folder: null  # With null, features are deleted when the run ends.

front_ends:  # Those that fail to load are skipped, and listed in the report.
    - name: mfcc
    - name: xvector
    - name: wavlm
    - name: xls_r
    - name: precomputed  # TRILLsson
    - name: wav2vec2
    - name: whisper
heads: [ridge, svm, fcn, cnn, transformer]
shard_counts: [4, 8]
leaders: 5  # The top configurations by validation score run with every seed.
seeds: [1234, 1, 2]

# All other settings come from the SISA++ recipe.
training: !include:sisa.yaml
    corpus: !ref <corpus>
    data_folder: !ref <data_folder>
    label_column: !ref <label_column>
    fold: !ref <fold>
    task: !ref <task>
    calibrate: False
    augment: null  # Precomputed embeddings cannot be augmented.

# Keys are passed to the fields of the same name, and validated.
settings: !new:speechbrain_privacy.training.settings.CookbookSettings
    training: !ref <training[settings]>
