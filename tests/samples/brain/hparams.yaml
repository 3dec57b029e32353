seed: 1
output_folder: workspace
train_csv: train.csv
test_csv: test.csv
sisa:
    shards: 2
    slices: 1
    speaker_key: spk_id
    label_key: score
    audio_key: null
    task: regression
dataloader_options: {batch_size: 4, shuffle: True}
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter {limit: 20}
opt_class: !name:torch.optim.SGD {lr: 0.1}
modules:
    model: !new:torch.nn.Linear [2, 1]
