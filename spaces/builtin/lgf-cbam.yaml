# Gated channel and spatial attention, with the ablations of Techie-Menson et al., 2026.
backbone:
  - resnetv2_101.a1h_in1k
  - resnet50.a1_in1k
  - resnetv2_50.a1h_in1k
  # A wider BiT model stands in for ResNetV2-152, which timm has no weights for.
  - resnetv2_152x2_bit.goog_teacher_in21k_ft_in1k
  - resnet101.a1h_in1k
  - resnet152.a1h_in1k
  - vgg16.tv_in1k
  - vgg19.tv_in1k
depth: [head, tail, full]
image_size: 224
crop: squash
augmentation: strong
attention: [lgf-cbam, cbam, none]
reduction: {when: attention, cases: {none: 16}, else: [16, 4, 8, 32]}
pooling: [avg, max, min, l2, median, stochastic]
activation: [relu, leaky-relu, sigmoid, tanh]
optimizer: [adam, rmsprop, adagrad, momentum, sgd]
batch_size: [32, 8, 16, 64]
lr: 5.1e-3
schedule: exponential
final_lr_ratio: 0.0196  # down to 1e-4
decay_epochs: 30
weight_decay: 1.0e-4
epochs: 100
patience: 10
search: {skip_unavailable: true}
ensembles: {bagging: 0, boosting: 0}
ablations:
  optimizer: {vary: optimizer}
  optimizer-tuned: {vary: optimizer, tune: {lr: [5.1e-4, 5.1e-3, 5.1e-2, 0.51]}}
  activation: {vary: activation}
  batch-size: {vary: batch_size}
  pooling: {vary: pooling}
  reduction: {vary: reduction}
  backbone-attention: {vary: [backbone, attention]}
