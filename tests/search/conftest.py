from types import SimpleNamespace

import pandas as pd
import pytest

from tests.commands import NO_NETWORK, can_trace, podium

SPACE = """
extends: auto
backbone: [test_resnet, test_vit]
weights: random
image_size: [32, 48]
crop: [center, squash]
attention: [none, lgf-cbam]
epochs: 4
search: {precision: fp32, workers: 2, cross_validation: never}
ensembles:
  bagging: 3
  boosting: 2
  seeds: 2
  kfold: 2
  kfold-stacking: 2
  members: mixed
  voting: [soft, hard]
  meta_model: [weights, logistic]
"""


@pytest.fixture(scope="session")
def swept(table, tmp_path_factory):
    """One whole sweep from the command line. Where it can be, it is traced with no network."""
    folder = tmp_path_factory.mktemp("swept")
    (folder / "space.yaml").write_text(SPACE)
    (folder / "home").mkdir()
    run, trace = folder / "my run", folder / "trace"
    arguments = ["sweep", table, "--space", folder / "space.yaml", "--trials", 24, "--out", run]
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=network", "-o", str(trace)]
    prefix = [*NO_NETWORK, *strace] if can_trace() else []
    command = podium(*arguments, prefix=prefix, env={"HOME": str(folder / "home")})
    return SimpleNamespace(
        run=run,
        arguments=arguments,
        command=command,
        left_running=command.processes(),
        trace=trace,
        home=folder / "home",
        board=pd.read_parquet(run / "leaderboard.parquet"),
    )
