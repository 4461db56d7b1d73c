#!/usr/bin/env bash
# The runs behind docs/papers.md, at what two cores and three of the papers' backbones allow.
# Usage: benchmarks/papers.sh DATA_FOLDER RUNS_FOLDER [STUDY...]
set -euo pipefail
data=$1 runs=$2 reference=${REFERENCE:-results/reference}
shift 2

paper_cnns="resnet50.a1_in1k, vgg16.tv_in1k"
stand_ins="resnet18.a1_in1k, efficientnet_b0.ra_in1k, mobilenetv3_large_100.ra_in1k"

apple() {
  podium ablate "$data/apple.csv" --space apple-inception "$@"
}

apple-leaky() {
  [ -d "$runs/apple-augmented" ] || python -m benchmarks.apple_augmented "$data/apple" "$runs/apple-augmented"
  podium ablate "$runs/apple-augmented" --allow-leaks --space apple-inception --factor batch-norm "$@"
}

lgf-cbam() {
  podium ablate "$data/cocoa.csv" --space lgf-cbam --set views=2 \
    --set "backbone=[$paper_cnns, resnet18.a1_in1k]" "$@"
}

cocoa-ensembles() {
  podium sweep "$data/cocoa.csv" --space cocoa-ensembles --trials 18 --set depth=head --set views=1 \
    --set "backbone=[$paper_cnns, inception_v3.tv_in1k, $stand_ins]" "$@"
}

cocoa-full() {
  podium sweep "$data/cocoa.csv" --space cocoa-ensembles --trials 1 --set depth=full --set epochs=3 \
    --set backbone=mobilenetv3_large_100.ra_in1k --set image_size=128 \
    --set 'ensembles={bagging: 2, boosting: 2, seeds: 0, kfold: 0}' "$@"
}

lodo() {
  podium lodo "$data/cocoa-sources.csv" --space lgf-cbam --trials 1 --set depth=head --set views=1 \
    --set backbone=resnet50.a1_in1k "$@"
}

[ $# -gt 0 ] || set -- apple apple-leaky lgf-cbam cocoa-ensembles cocoa-full lodo
for study in "$@"; do
  "$study" --out "$runs/$study"
  mkdir -p "$reference/$study"
  if [ -d "$runs/$study/tables" ]; then
    cp "$runs/$study"/tables/* "$reference/$study"
  else
    cp "$runs/$study/leaderboard.parquet" "$reference/$study"
  fi
done
