# A small x-vector classifier, trained from random weights on a study table.

seed: 1234
__set_seed: !apply:speechbrain.utils.seed_everything [!ref <seed>, False]
data_folder: !PLACEHOLDER  # A table of path, speaker and label.
fold: 0  # The test speakers (0 to 4), if the table has no split column.
interviewer: null  # A sample of a voice to exclude. By default, one that recurs.
all_speakers: False  # Uses every voice in a recording, with no diarization.
output_folder: !ref results/template/<seed>
save_folder: !ref <output_folder>/save
train_annotation: !ref <save_folder>/train.json
valid_annotation: !ref <save_folder>/valid.json
test_annotation: !ref <save_folder>/test.json
label_encoder_file: !ref <save_folder>/label_encoder.txt

sisa:
    shards: 4
    slices: 2

number_of_epochs: 10
batch_size: 16
lr: 0.001
lr_final: 0.0001
crop_seconds: 2.0  # The length of a random training crop.
max_seconds: 30.0  # Validation and test use the start of a longer recording.
train_dataloader_opts:
    batch_size: !ref <batch_size>
    shuffle: True
valid_dataloader_opts:
    batch_size: !ref <batch_size>
test_dataloader_opts:
    batch_size: !ref <batch_size>

n_mels: 40
channels: 128
compute_features: !new:speechbrain.lobes.features.Fbank
    n_mels: !ref <n_mels>
mean_var_norm: !new:speechbrain.processing.features.InputNormalization
    norm_type: global
embedding_model: !new:speechbrain.lobes.models.Xvector.Xvector
    in_channels: !ref <n_mels>
    tdnn_channels:
        - !ref <channels>
        - !ref <channels>
        - !ref <channels>
        - !ref <channels>
        - !ref <channels> * 2
    lin_neurons: !ref <channels>
# dataio_prep builds this with the class count, and adds it to the modules.
classifier: !name:speechbrain.lobes.models.Xvector.Classifier
    input_shape: [null, null, !ref <channels>]
    lin_neurons: !ref <channels>
modules:
    compute_features: !ref <compute_features>
    mean_var_norm: !ref <mean_var_norm>
    embedding_model: !ref <embedding_model>

opt_class: !name:torch.optim.Adam
    lr: !ref <lr>
lr_annealing: !new:speechbrain.nnet.schedulers.LinearScheduler
    initial_value: !ref <lr>
    final_value: !ref <lr_final>
    epoch_count: !ref <number_of_epochs>
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
    limit: !ref <number_of_epochs>
error_stats: !name:speechbrain.utils.metric_stats.MetricStats
    metric: !name:speechbrain.nnet.losses.classification_error
        reduction: batch
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt
checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer
    checkpoints_dir: !ref <save_folder>
    recoverables:
        mean_var_norm: !ref <mean_var_norm>
        embedding_model: !ref <embedding_model>
        counter: !ref <epoch_counter>
