# Bagging, boosting and stacking of six CNNs, as in the cocoa pod ensembles paper.
backbone:
  - resnet50.a1_in1k
  - vgg16.tv_in1k
  - vgg19.tv_in1k
  - resnet101.a1h_in1k
  - inception_v3.tv_in1k
  - legacy_xception.tf_in1k
depth: [head, tail, full]
image_size: 240
crop: squash
augmentation: rotate
class_balance: resample
# The paper gives none of the settings from here to `patience`.
pooling: avg
standardize: true
dense_width: [256, 0]
dropout: {range: [0.0, 0.7], start: 0.5}
optimizer: adam
lr:
  when: depth
  cases:
    head: {log: [1.0e-4, 5.0e-3], start: 5.0e-4}
  else: {log: [1.0e-5, 3.0e-4], start: 1.0e-4}
epochs: {when: depth, cases: {head: 20}, else: 10}
patience: 5
search: {skip_unavailable: true}
ensembles:
  bagging: 6
  boosting: 6
  seeds: 6
  kfold: 6
  kfold-stacking: 6
  stacking: 6
  members: [each, mixed]
  voting: [hard, soft]
  meta_model: [logistic, weights]
ablations:
  backbone: {vary: backbone}
