import shutil

import pandas as pd
import pytest
from PIL import Image

from podium import search
from tests.commands import TINY
from tests.photos import photo, write_table

QUICK = {"time": 200, "trials": 1, "set": [*TINY, "epochs=3"], "quiet": True}


def test_nothing_of_a_held_out_source_is_learnt_from(tmp_path):
    rows = []
    for number, (source, labels) in enumerate({"a_b%": "012", "farm": "01", "lab": "1"}.items()):
        for label in labels:
            for seed in range(100 * number, 100 * number + 14):
                path = f"{source}-{label}-{seed}.png"
                photo(int(label), seed, (96, 80)).save(tmp_path / path)
                rows.append({"path": path, "label": f"class {label}", "source": source})
    shutil.copy(tmp_path / "a_b%-0-0.png", tmp_path / "same.png")
    Image.open(tmp_path / "a_b%-0-1.png").transpose(Image.ROTATE_90).save(tmp_path / "turned.png")
    rows += [
        {"path": name, "label": "class 0", "source": "farm"} for name in ("same.png", "turned.png")
    ]
    result = search.lodo(write_table(tmp_path / "all.csv", rows), out=tmp_path / "run", **QUICK)

    def learnt_from(name):
        samples = pd.read_parquet(tmp_path / "run" / name / "samples.parquet")
        return {path.rpartition("/")[2] for path in samples.query("split != 'test'")["path"]}

    assert not [n for n in learnt_from("without-a_b") if not n.startswith(("farm", "lab"))]
    others = {row["path"] for row in rows if row["source"] != "farm"}
    assert learnt_from("without-farm") == others - {"a_b%-0-0.png", "a_b%-0-1.png"}

    table = result.tables["lodo"]
    data, notes = table.data.set_index("source"), " ".join(table.notes)
    farm = data.loc["farm"]
    alone = search.leaderboard(tmp_path / "run/only-farm").iloc[0]
    assert farm["in_domain"] == alone["test_accuracy"]
    tested = pd.read_parquet(tmp_path / "run/only-farm/samples.parquet").query("split == 'test'")
    called = search.predict(tmp_path / "run/without-farm", tested["path"].tolist())["label"]
    assert farm["cross_domain"] == (called.to_numpy() == tested["label"].to_numpy()).mean()
    assert farm["drop"] == farm["in_domain"] - farm["cross_domain"]
    assert "without farm also leaves out 2 photos" in notes
    assert search.status(result).state == "finished" and len(search.status(result).details) == 5
    assert search.leaderboard(result)["run"].nunique() == 5
    assert "farm has no class 2" in notes and "Only a_b% has class 2" in notes
    assert (
        "No model can be trained on lab" in notes and data.loc["lab", "whole_source_photos"] == 14
    )


def test_refusals(table, tmp_path):
    with pytest.raises(search.InputError, match="lodo needs 2 to 100 sources"):
        search.lodo(table, out=tmp_path / "run", **QUICK)
    with pytest.raises(search.InputError, match="would let a held-out source"):
        search.lodo(table, out=tmp_path / "run", allow_leaks=True, **QUICK)
    with pytest.raises(search.InputError, match="holds other files"):
        search.lodo(table, out=table.parent, **QUICK)
