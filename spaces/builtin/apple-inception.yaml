# InceptionV3 with dense, dropout and batch normalisation layers, as in Sirait et al., 2024.
backbone: inception_v3.tv_in1k
depth: [head, tail, full]
image_size: 224
crop: squash
# The paper's own augmentation differs by class, and so gives labels away.
augmentation: none
pooling: avg
dense_width: [512, 1024, 2048, 4096]
dropout: [0.25, 0.5, 0.7, 0.75, 0.9]
batch_norm: [true, false]
optimizer: adam
lr: 1.0e-3
schedule: constant
weight_decay: 0
batch_size: 64
epochs: 30
patience: 30
ensembles: {bagging: 0, boosting: 0}
ablations:
  dense-width: {vary: dense_width, base: {dropout: 0, batch_norm: false}}
  dropout: {vary: dropout, base: {batch_norm: false}}
  batch-norm:
    vary: batch_norm
    rows:
      plain InceptionV3: {dense_width: 0, dropout: 0, batch_norm: false}
