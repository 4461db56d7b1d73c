# The default: backbones picked for your hardware and budget, at every depth that it allows.
# A search starts from each list's first value and each range's `start`.

backbone: auto
depth: [head, tail, full]
image_size: auto
crop: center
augmentation: zoom
views: auto

pooling: [stages, multi, native]
standardize: true
dense_width: [256, 512, 0]
activation: gelu
dropout: {range: [0.0, 0.8], start: 0.5}

optimizer: adamw
schedule: cosine
lr:
  when: depth
  cases:
    head: {log: [3.0e-4, 1.0e-2], start: 1.5e-3}
  # Networks without batch normalisation need gentler fine-tuning.
  else:
    when: backbone
    cases:
      "vit_*": {log: [1.0e-5, 2.0e-4], start: 5.0e-5}
      "convnext*": {log: [2.0e-5, 5.0e-4], start: 1.0e-4}
    else: {log: [5.0e-5, 2.0e-3], start: 3.0e-4}
layer_decay:
  when: depth
  cases: {head: 1.0}
  else: {range: [0.7, 1.0], start: 0.9}
weight_decay:
  when: depth
  cases:
    head: {log: [0.01, 20.0], start: 3.0}
  else: {log: [1.0e-3, 0.3], start: 0.05}
epochs:
  when: depth
  cases:
    head: {log: [6, 40], start: 20}
  else: {log: [2, 20], start: 6}
patience:
  when: depth
  cases: {head: 10}
  else: 5
batch_size:
  when: depth
  cases: {head: 64}
  else: 32
label_smoothing: [0.1, 0.0, 0.2]
class_balance: [none, weights]
